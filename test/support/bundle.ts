import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { copyFile, mkdtemp, readFile, rename, rm } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { build, type Plugin } from 'esbuild'
import { builtCommand, checkout } from './command.ts'

const quote = JSON.stringify

/**
 * Gives the path of the built `inturn` command, bundled with one app, and kept in the folder.
 * Two thirds of a start go to finding and reading modules, and the tests make hundreds of starts.
 * How the command loads an app is left to the tests that run it unbundled, as those in apps/cli do.
 */
export async function bundleCommand(appModule: string, folder: string): Promise<string> {
  const app = resolve(checkout, appModule)
  const home = join(folder, `bundle-${createHash('sha1').update(app).digest('hex')}`)
  if (!existsSync(home)) {
    const draft = await mkdtemp(`${home}-`)
    await bundle(app, join(draft, 'bundle.js'))
    await copyFile(join(import.meta.dirname, 'run-bundle.cjs'), join(draft, 'main.cjs'))
    await rename(draft, home).catch(async (error) => {
      // Another test file was quicker.
      if (!existsSync(home)) throw error
      await rm(draft, { recursive: true })
    })
  }
  return join(home, 'main.cjs')
}

async function bundle(app: string, outfile: string): Promise<void> {
  await build({
    entryPoints: [builtCommand],
    outfile,
    bundle: true,
    platform: 'node',
    // Node 20 can cache the compiled code of a script, but not of a module.
    format: 'cjs',
    supported: { 'dynamic-import': false },
    target: `node${process.versions.node}`,
    // These serve `inturn dev`, or have a native part.
    external: ['#local', 'esbuild', 'msgpackr-extract'],
    banner: { js: '(createRequire) => ((require) => {' },
    footer: { js: `})(createRequire(${quote(builtCommand)}))` },
    plugins: [builtIn(app), fitForBundle],
  })
}

function builtIn(app: string): Plugin {
  const contents = `export const importModule = () => import(${quote(app)})`
  return {
    name: 'built-in app',
    setup({ onLoad }) {
      onLoad({ filter: /service\/import-module\.js$/ }, () => ({ contents }))
    },
  }
}

/** A module still finds the files beside itself, and an entry point does not await, as a script cannot. */
const fitForBundle: Plugin = {
  name: 'fit for a bundle',
  setup({ onLoad }) {
    onLoad({ filter: /\.[cm]?[jt]s$/ }, async ({ path }) => {
      const folder = dirname(path)
      const source = await readFile(path, 'utf8')
      const contents = source
        .replace(/\bawait (?=runCli\(|runToExit\()/, '')
        .replaceAll('import.meta.url', quote(pathToFileURL(path).href))
        .replace(/\b__dirname\b(?! =)/g, quote(folder))
        .replace(/\b__filename\b(?! =)/g, quote(path))
        .replace(/(?<=migrations: )'(\.[^']*)'/g, (_, place) => quote(resolve(folder, place)))
      return contents === source ? undefined : { contents, loader: 'default' }
    })
  },
}
