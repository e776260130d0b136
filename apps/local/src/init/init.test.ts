import { readdir, readFile, stat, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startInturn, succeed } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'
import { writeFiles } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'

// test/package.test.ts takes a new project from the tarball to a running server.

async function project(files: Record<string, string> = {}) {
  const cwd = await freshFolder()
  await writeFiles(cwd, files)
  return cwd
}

// Node cannot preload a module beside a broken package.json.
const init = (cwd: string, ...args: string[]) =>
  startInturn(['init', ...args], { cwd, env: { NODE_OPTIONS: '' } }).ended

async function contentsOf(folder: string) {
  const files: Record<string, string> = {}
  for (const path of await readdir(folder, { recursive: true })) {
    const file = join(folder, path)
    if ((await stat(file)).isFile()) files[path] = await readFile(file, 'utf8')
  }
  return files
}

test('a new project never asks npm for the name inturn, and a second init changes nothing', async () => {
  const cwd = await project()
  const { stdout } = await init(cwd, "Ada's app")
  expect(stdout).toContain(`cd 'Ada'\\''s app'\n  npm install <inturn's tarball or git URL>\n`)
  const root = join(cwd, "Ada's app")
  const files = await contentsOf(root)
  expect(Object.keys(JSON.parse(files['package.json']).dependencies)).toEqual([
    'drizzle-orm',
    'zod',
  ])

  expect(files['.gitignore'].split('\n')).toContain('.env')

  files['app.ts'] += '// Mine now.\n'
  await writeFiles(root, files)
  expect((await init(root)).stdout).toContain('app.ts is an inturn app already')
  expect(await contentsOf(root)).toEqual(files)
})

test('a CommonJS project with files of the same names keeps them, and gets a starter that works', async () => {
  const own = {
    'package.json': '\ufeff{ "dependencies": { "zod": "4", "inturn": "file:inturn.tgz" } }',
    'app.ts': 'export const server = 1',
    'drizzle/0000_mine.sql': 'select 1',
    '.gitignore': 'mine',
  }
  const cwd = await project(own)
  const { stdout } = await init(cwd)
  expect(await contentsOf(cwd)).toMatchObject(own)
  expect(stdout).toMatch(/npm install 'drizzle-orm@\S+'\n {2}npm install --save-dev .*\n {2}npx/)
  expect(stdout).toContain('npx inturn dev inturn-app/app.mts')

  await writeFiles(cwd, { 'node_modules/.keep': '' })
  await symlink(checkout, join(cwd, 'node_modules/inturn'))
  for (const name of ['@types', 'drizzle-kit', 'drizzle-orm', 'zod']) {
    await symlink(join(checkout, 'node_modules', name), join(cwd, 'node_modules', name))
  }
  const env = { PATH: `${join(checkout, 'node_modules/.bin')}:${process.env.PATH}` }
  const runAsTold = (program: string) =>
    succeed('sh', ['-c', stdout.match(`npx (${program} .*)`)[1]], { cwd, env })
  expect(await runAsTold('tsx')).toMatch(/pass 1\b/)
  expect(await runAsTold('drizzle-kit')).toContain('No schema changes')
  await succeed('tsc', [], { cwd, env })
})

test('a project that uses vitest gets a test for vitest', async () => {
  const manifest = { type: 'module', devDependencies: { vitest: '4' } }
  const cwd = await project({ 'package.json': JSON.stringify(manifest) })
  expect((await init(cwd)).stdout).toContain('npx vitest run')
  expect((await contentsOf(cwd))['app.test.ts']).toContain("import { test } from 'vitest'")
})

test.for([
  ['a broken package.json', { 'package.json': '{' }, '.', 'Cannot read'],
  ['a file for a folder', { notes: '' }, 'notes', 'as a folder'],
  ['no free names', { 'app.js': '', 'inturn-app/tables.ts': '' }, '.', 'names are taken'],
] as const)('with %s, it says so and writes nothing', async ([, files, folder, complaint]) => {
  const cwd = await project(files)
  expect(await init(cwd, folder)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(complaint),
  })
  expect(await contentsOf(cwd)).toEqual(files)
})
