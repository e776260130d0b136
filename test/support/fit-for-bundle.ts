import { readFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { Plugin } from 'esbuild'

const quote = JSON.stringify

/** A module still finds the files beside itself, and an entry point does not await, as a script cannot. */
export const fitForBundle: Plugin = {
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
