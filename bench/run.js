// Runs before any package is installed, so it is plain JavaScript.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { root, runOrExit } from '../scripts/install.js'
import { build } from '../scripts/tasks.js'

build()

const peers = join(root, 'bench/peers')
const lockfile = readFileSync(join(peers, 'package-lock.json'), 'utf8')
const installedFrom = join(peers, 'node_modules/.installed-from')
if (!existsSync(installedFrom) || readFileSync(installedFrom, 'utf8') !== lockfile) {
  console.error("Installing the peers' packages")
  // The warning that pg-boss wants a newer Node is dealt with in processes/runtime.ts.
  const quietly = ['--no-audit', '--no-fund', '--loglevel=error']
  runOrExit('npm', ['ci', '--prefix', peers, '--ignore-scripts', '--legacy-peer-deps', ...quietly])
  writeFileSync(installedFrom, lockfile)
}

const { register } = await import('tsx/esm/api')
register()
await import('./main.ts')
