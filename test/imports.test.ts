import { readdirSync, readFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { dirname, join, relative } from 'node:path'
import { build } from 'esbuild'
import { expect, test } from 'vitest'

const root = join(import.meta.dirname, '..')
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))

/** A workspace may import only those of earlier layers. */
const layers = [
  ['packages/locks', 'packages/db', 'packages/client'],
  ['packages/core'],
  ['apps/api', 'apps/worker'],
  ['apps/local'],
  ['apps/cli'],
]

interface Import {
  file: string
  specifier: string
}

function importsIn(folder: string): Import[] {
  const statement = /(?:^(?:import|export) [\w\s{},*$]* from |^import |\bimport\(\s*)'([^']+)'/gm
  return readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .filter((file) => /(?<!\.test|\.test-d|\.fixture)\.ts$/.test(file))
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

/** Users get only the root's dependencies, whatever else the checkout has installed. */
function isInstalledForUsers(specifier: string): boolean {
  const name = specifier.match(/^(@[^/]+\/)?[^/]+/)?.[0] ?? ''
  return isBuiltin(specifier) || name in manifest.dependencies || name in manifest.peerDependencies
}

test('every workspace has a layer', () => {
  const workspaces = ['packages', 'apps'].flatMap((parent) =>
    readdirSync(join(root, parent))
      .filter((name) => !name.startsWith('.'))
      .map((name) => `${parent}/${name}`),
  )
  expect(layers.flat().sort()).toEqual(workspaces.sort())
})

test.for(layers.flat())('%s imports only itself, earlier layers and dependencies', (workspace) => {
  const layer = layers.findIndex((names) => names.includes(workspace))
  const earlier = layers
    .slice(0, layer)
    .flat()
    .map((path) => `#${path.split('/')[1]}`)
  const imports = importsIn(`${workspace}/src`)
  const forbidden = imports.filter((found) => {
    if (found.specifier.startsWith('.')) return !staysIn(`${workspace}/src`, found)
    if (found.specifier.startsWith('#'))
      return !earlier.includes(found.specifier.replace(/\/.*/, ''))
    return !isInstalledForUsers(found.specifier)
  })
  expect(imports).not.toEqual([])
  expect(forbidden).toEqual([])
})

test('the client imports nothing of Node, so browsers can load it', () => {
  expect(importsIn('packages/client/src').filter(({ specifier }) => isBuiltin(specifier))).toEqual(
    [],
  )
})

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
  const ofClient = /^dist\/packages\/client\/|node_modules\/(eventsource-parser|leven)\//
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
      : /^(#|@?inturn\b)/.test(found.specifier) && !entryPoints.includes(found.specifier),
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
