// Runs before any package is installed, so it is plain JavaScript and imports only Node.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

export const root = join(import.meta.dirname, '..')

/** Runs a command in the checkout, and ends this process if it fails. */
export function runOrExit(command, args, env = {}) {
  const { status, error } = spawnSync(command, args, {
    cwd: root,
    stdio: 'inherit',
    env: { ...process.env, ...env },
  })
  if (error) console.error(`Could not run ${command}: ${error.message}`)
  if (status !== 0) process.exit(status ?? 1)
}

export function installMissingPackages() {
  const installed = packagesOf('node_modules/.package-lock.json')
  const isComplete = Object.entries(packagesOf('package-lock.json')).every(
    ([path, { version, optional }]) =>
      path === '' ||
      optional ||
      (installed[path]?.version === version && existsSync(join(root, path))),
  )
  if (isComplete) return
  console.error('Installing npm packages')
  // No dependency needs its install script, and turbo does the build that `prepare` would.
  runOrExit('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'])
}

function packagesOf(lockfile) {
  const path = join(root, lockfile)
  return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')).packages : {}
}
