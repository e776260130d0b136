import { join } from 'node:path'
import { installMissingPackages, root, runOrExit } from './install.js'

/** Runs tasks of turbo.json, on a checkout that may have no packages yet. */
export function runTasks(args) {
  installMissingPackages()
  runOrExit(process.execPath, [join(root, 'node_modules/turbo/bin/turbo'), 'run', ...args], {
    TURBO_TELEMETRY_DISABLED: '1',
  })
}

/** Builds the workspaces, and joins them into the published package. */
export function build() {
  runTasks(['assemble', '--output-logs=errors-only'])
}
