import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdtemp, readFile, rename, rm } from 'node:fs/promises'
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
    await bundle(app, draft)
    await rename(draft, home).catch(async (error) => {
      // Another test file was quicker.
      if (!existsSync(home)) throw error
      await rm(draft, { recursive: true })
    })
  }
  return join(home, 'main.mjs')
}

async function bundle(app: string, outdir: string): Promise<void> {
  await build({
    entryPoints: [builtCommand],
    outdir,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    // So a worker does not read the HTTP stack.
    splitting: true,
    platform: 'node',
    format: 'esm',
    target: `node${process.versions.node}`,
    // These serve `inturn dev`, or are native.
    external: ['#local', 'msgpackr-extract'],
    banner: {
      js: `const require = (await import('node:module')).createRequire(${quote(builtCommand)})`,
    },
    plugins: [builtIn(app), keepPlaces],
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

/** A module that looks for files beside itself still finds them. */
const keepPlaces: Plugin = {
  name: 'keep places',
  setup({ onLoad }) {
    onLoad({ filter: /\.[cm]?[jt]s$/ }, async ({ path }) => {
      const folder = dirname(path)
      const source = await readFile(path, 'utf8')
      const contents = source
        .replaceAll('import.meta.url', quote(pathToFileURL(path).href))
        .replace(/\b__dirname\b(?! =)/g, quote(folder))
        .replace(/\b__filename\b(?! =)/g, quote(path))
        .replace(/(?<=migrations: )'(\.[^']*)'/g, (_, place) => quote(resolve(folder, place)))
      return contents === source ? undefined : { contents, loader: 'default' }
    })
  },
}
