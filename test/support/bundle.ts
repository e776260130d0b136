import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { copyFile, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { type BuildOptions, build, type Plugin } from 'esbuild'
import { builtCommand, checkout } from './command.ts'
import { fitForBundle } from './fit-for-bundle.ts'

const quote = JSON.stringify

/** One for a whole run of the tests, and for the fault runs that they start. */
export const sharedFolder = process.env.INTURN_TEST_BUNDLES as string

/** An app takes these from the command's bundle: a second copy would have classes of its own. */
const sharedModules = [
  'inturn',
  'inturn/api',
  'inturn/client',
  'inturn/db',
  'inturn/locks',
  'drizzle-orm',
  'drizzle-orm/pg-core',
  'fastify',
  'ioredis',
  'zod',
  '@opentelemetry/api',
]

const common: BuildOptions = {
  bundle: true,
  platform: 'node',
  target: `node${process.versions.node}`,
  // These have a native part.
  external: ['esbuild', 'msgpackr-extract'],
}

/** Node 20 can cache the compiled code of a script, but not of a module. */
const asScript: BuildOptions = { ...common, format: 'cjs', supported: { 'dynamic-import': false } }

/**
 * Gives the path of a script that runs the built `inturn` command on one app, from bundles that are
 * kept in the folder. Two thirds of a start go to finding, reading and compiling modules, and the
 * tests make hundreds of starts. How the command loads an app is left to those that run it unbundled.
 */
export async function bundleCommand(appModule: string, folder = sharedFolder): Promise<string> {
  const app = resolve(checkout, appModule)
  const command = await buildOnce(folder, builtCommand, buildCommand)
  const home = await buildOnce(folder, app, (draft) => buildApp(app, command, draft))
  return join(home, 'main.cjs')
}

/** Gives the path of a program that a test would otherwise start through tsx, as one module. */
export async function bundleProgram(program: URL): Promise<string> {
  const path = fileURLToPath(program)
  const home = await buildOnce(sharedFolder, path, (draft) =>
    build({
      ...common,
      format: 'esm',
      entryPoints: [path],
      outfile: join(draft, 'main.mjs'),
      banner: { js: `const require = (await import('node:module')).createRequire(${quote(path)})` },
    }),
  )
  return join(home, 'main.mjs')
}

async function buildCommand(folder: string): Promise<void> {
  await copyFile(join(import.meta.dirname, 'run-bundle.cjs'), join(folder, 'run.cjs'))
  const { outputFiles } = await build({
    ...asScript,
    entryPoints: [builtCommand],
    write: false,
    minifyWhitespace: true,
    lineLimit: 200,
    define: { 'import.meta.resolve': 'host.resolveService' },
    banner: { js: '(host) => ((require) => {' },
    footer: { js: `})(host.createRequire(${quote(builtCommand)}))` },
    plugins: [appFromHost, fitForBundle],
  })
  // One character beyond ASCII would have each process decode the whole, into twice the memory.
  const ascii = outputFiles[0].text.replace(
    /[\x80-\uffff]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
  await writeFile(join(folder, 'bundle.js'), ascii)
}

const appFromHost: Plugin = {
  name: 'app from the host',
  setup({ onLoad }) {
    const entries = sharedModules.map((name) => `${quote(name)}: () => require(${quote(name)})`)
    const contents = `
      const shared = { ${entries.join(', ')} }
      const requireShared = (name) => shared[name]?.() ?? require(name)
      export const importModule = async () => host.loadApp(requireShared, {})`
    onLoad({ filter: /service\/import-module\.js$/ }, () => ({ contents }))
  },
}

async function buildApp(app: string, command: string, folder: string): Promise<void> {
  await build({
    ...asScript,
    entryPoints: [app],
    outfile: join(folder, 'main.cjs'),
    banner: { js: `require(${quote(join(command, 'run.cjs'))})(__dirname, (require, module) => {` },
    footer: { js: 'return module.exports })' },
    plugins: [sharedAreExternal, fitForBundle],
  })
  // `inturn dev` starts these.
  for (const role of ['api', 'worker']) {
    const script = `process.argv.splice(2, 0, '${role}')\nrequire('./main.cjs')\n`
    await writeFile(join(folder, `${role}.cjs`), script)
  }
}

/** The `external` option would also take every other path of a package, such as `zod/mini`. */
const sharedAreExternal: Plugin = {
  name: 'shared modules are external',
  setup({ onResolve }) {
    onResolve({ filter: RegExp(`^(${sharedModules.join('|')})$`) }, () => ({ external: true }))
  },
}

/** Gives the folder that holds what is built from the source, whichever process built it. */
async function buildOnce(
  parent: string,
  source: string,
  fill: (folder: string) => Promise<unknown>,
): Promise<string> {
  const home = join(parent, `bundle-${createHash('sha1').update(source).digest('hex')}`)
  if (existsSync(home)) return home
  const draft = await mkdtemp(`${home}-`)
  await fill(draft)
  await rename(draft, home).catch(async (error) => {
    // Another test file was quicker.
    if (!existsSync(home)) throw error
    await rm(draft, { recursive: true })
  })
  return home
}
