import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { LocalError } from '@inturn/servers'
import { Argument, program } from 'commander'
import { setups } from './setups.ts'
import { installVersions } from './versions/programs.ts'

// The others need micromamba, and download several hundred megabytes.
const usualSetups = Object.keys(setups).filter((name) => !setups[name]?.versions)

const [names] = program
  .name('npm run test:matrix --')
  .addArgument(new Argument('[setups...]').choices(Object.keys(setups)).default(usualSetups))
  .option('--only <file>', 'run the test files whose path contains this')
  .parse().processedArgs as [string[]]
const { only } = program.opts<{ only?: string }>()

/** Each setup has a vitest of its own, since it may need another Node. */
async function passes(name: string): Promise<boolean> {
  const { node, env } = await installVersions(setups[name]?.versions)
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', '-c', 'test/matrix/vitest.config.ts']
  const { status } = spawnSync(node, only ? [...vitest, only] : vitest, {
    cwd: join(import.meta.dirname, '../..'),
    env: {
      ...process.env,
      ...env,
      INTURN_TEST_SETUP: name,
      INTURN_TEST_PROOF: setups[name]?.proof,
    },
    stdio: 'inherit',
  })
  return status === 0
}

const results: string[] = []
for (const name of names) {
  console.log(`\nSetup: ${name}`)
  const hasPassed = await passes(name).catch((error: unknown) => {
    console.error(error instanceof LocalError ? error.message : error)
    return false
  })
  if (!hasPassed) process.exitCode = 1
  results.push(`${name}: ${hasPassed ? 'passed' : 'FAILED'}`)
}
console.log(results.join('\n'))
