import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { dirname, join, relative } from 'node:path'
import { build } from 'esbuild'
import { expect, test } from 'vitest'

// Biome checks that a workspace declares each package that it imports, and turbo refuses a cycle
// among workspaces. These tests check the rest.

const root = join(import.meta.dirname, '..')

const manifestOf = (folder: string) =>
  JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8'))

const manifest = manifestOf('.')

const workspaces = ['packages', 'apps']
  .flatMap((parent) => readdirSync(join(root, parent)).map((name) => `${parent}/${name}`))
  .filter((folder) => existsSync(join(root, folder, 'package.json')))

interface Import {
  file: string
  specifier: string
}

function importsIn(folder: string, files = /(?<!\.test|\.test-d|\.fixture)\.ts$/): Import[] {
  const statement = /(?:^(?:import|export) [\w\s{},*$]* from |^import |\bimport\(\s*)'([^']+)'/gm
  return readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .filter((file) => files.test(file))
    .map((file) => join(folder, file))
    .flatMap((file) =>
      [...readFileSync(join(root, file), 'utf8').matchAll(statement)].map((match) => ({
        file,
        specifier: match[1] as string,
      })),
    )
}

function staysIn(folder: string, { file, specifier }: Import): boolean {
  return !relative(folder, join(dirname(file), specifier)).startsWith('..')
}

test.for(workspaces)('no relative import leaves %s, not even in a test', (workspace) => {
  const source = `${workspace}/src`
  const relatives = importsIn(source, /\.ts$/).filter(({ specifier }) => specifier.startsWith('.'))
  expect(relatives).not.toEqual([])
  expect(relatives.filter((found) => !staysIn(source, found))).toEqual([])
})

test('the published package depends on the libraries that its workspaces depend on, and no others', () => {
  const describe = ([name, range]) => `${name}@${range}`
  for (const field of ['dependencies', 'peerDependencies']) {
    const needed = workspaces
      .flatMap((workspace) => Object.entries(manifestOf(workspace)[field] ?? {}))
      .filter(([name]) => !name.startsWith('@inturn/'))
    expect(new Set(Object.entries(manifest[field]).map(describe))).toEqual(
      new Set(needed.map(describe)),
    )
  }
})

test('the published package names no workspace, since users cannot install one', () => {
  const files = readdirSync(join(root, 'dist'), { recursive: true, encoding: 'utf8' }).filter(
    (file) => /\.(js|ts)$/.test(file),
  )
  const namesWorkspace = (file) =>
    /['"]@inturn\//.test(readFileSync(join(root, 'dist', file), 'utf8'))
  expect(files).toContain('cli/main.js')
  expect(files.filter(namesWorkspace)).toEqual([])
})

test.for(['client', 'common'])(
  'packages/%s imports nothing of Node, so browsers can load it',
  (name) => {
    expect(
      importsIn(`packages/${name}/src`).filter(({ specifier }) => isBuiltin(specifier)),
    ).toEqual([])
  },
)

test("a page that is typed by its app bundles the client, and none of the server's code", async () => {
  const page = 'test/apps/notes/page.ts'
  const { metafile, outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: [page],
    platform: 'browser',
    format: 'esm',
    bundle: true,
    minify: true,
    metafile: true,
    write: false,
  })
  const ofClient = /^dist\/(client|common)\/|node_modules\/(eventsource-parser|leven)\//
  expect(Object.keys(metafile.inputs).filter((file) => !ofClient.test(file))).toEqual([page])
  expect(outputFiles[0].text).toContain('idempotency-key')
  expect(outputFiles[0].contents.length).toBeLessThan(16 * 1024)
})

test('the examples reach inturn only through its public entry points', () => {
  const entryPoints = Object.keys(manifest.exports).map((path) => join('inturn', path))
  const imports = importsIn('examples')
  const forbidden = imports.filter((found) =>
    found.specifier.startsWith('.')
      ? !staysIn('examples', found)
      : /^@?inturn\b/.test(found.specifier) && !entryPoints.includes(found.specifier),
  )
  expect(imports.map(({ specifier }) => specifier)).toContain('inturn')
  expect(forbidden).toEqual([])
})

test("the worker's folders import each other in one direction", () => {
  const order = ['maintenance', 'scheduler', 'executor', 'reporting']
  const rankOf = (path: string) =>
    order.indexOf(relative('apps/worker/src', path).split('/')[0] ?? '')
  const between = importsIn('apps/worker/src')
    .filter(({ specifier }) => specifier.startsWith('.'))
    .map((found) => ({
      ...found,
      from: rankOf(found.file),
      to: rankOf(join(dirname(found.file), found.specifier)),
    }))
    .filter(({ from, to }) => from !== -1 && to !== -1 && from !== to)
  expect(between).not.toEqual([])
  expect(between.filter(({ from, to }) => from > to)).toEqual([])
})
