import { join } from 'node:path'
import { installMissingPackages, root, runOrExit } from './install.js'

/** Runs tasks of turbo.json, on a checkout that may have no packages yet. */
export function runTasks(args) {
  installMissingPackages()
  runOrExit(join(root, 'node_modules/.bin/turbo'), ['run', ...args], {
    TURBO_TELEMETRY_DISABLED: '1',
  })
}
