// Tests a copy of the working tree on other releases of drizzle-orm. By default they are the lowest
// that each part of the peer range allows. `npm test` covers the release in the lockfile.

import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { cp, mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const checkout = join(import.meta.dirname, '../../..')

/** The tests of the code that uses drizzle: migrations, a handler's `tx`, resources and errors. */
const testFiles = {
  'packages/db': [
    'history.test',
    'errors.test',
    'fenced.test',
    'schema.test',
    'query-builder.test',
    'operations/',
  ],
  'packages/core': ['migrate.test'],
  'apps/worker': [
    'handlers.test',
    'resource-columns.test',
    'resources.test',
    'user-transactions.test',
  ],
  '.': ['test/adoption/service.test.ts', 'test/system/examples.test.ts'],
}

const { peerDependencies } = JSON.parse(await readFile(join(checkout, 'package.json'), 'utf8'))
const given = process.argv.slice(2)
const versions: string[] =
  given.length > 0 ? given : peerDependencies['drizzle-orm'].match(/\d+\.\d+\.\d+/g)

const copy = await mkdtemp(join(tmpdir(), 'inturn-drizzle-'))
const run = (program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd: copy, stdio: 'inherit' })
try {
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard']
  const paths = execFileSync('git', listing, { cwd: checkout, encoding: 'utf8' }).split('\0')
  for (const path of paths.filter((path) => path && existsSync(join(checkout, path)))) {
    await cp(join(checkout, path), join(copy, path))
  }
  for (const version of versions) {
    console.log(`\ndrizzle-orm ${version}`)
    const quickly = ['--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund']
    run('npm', 'install', '--save-dev', '--save-exact', `drizzle-orm@${version}`, ...quickly)
    run('npm', 'run', 'typecheck')
    for (const [folder, files] of Object.entries(testFiles)) {
      run('npx', 'vitest', 'run', '--root', folder, ...files)
    }
  }
  console.log(`Passed on drizzle-orm ${versions.join(' and ')}.`)
} finally {
  await rm(copy, { recursive: true, force: true })
}
