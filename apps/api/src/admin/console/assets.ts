// The console's style sheet and scripts. They come from this package and its dependencies, so the
// console needs no other host.

import { createHash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { ProblemError } from '@inturn/client'
import type { FastifyInstance } from 'fastify'
import type { Page } from './page.ts'
import { style } from './style.ts'

const ownScripts = [
  'browser/main.js',
  'browser/actions.js',
  'browser/charts.js',
  'browser/live.js',
  'browser/morph.js',
  'chart-data.js',
]
const libraries = { idiomorph: 'dist/idiomorph.esm.js', uplot: 'dist/uPlot.esm.js' }

/** Serves the files, and returns the version that their URLs hold so that browsers can cache them. */
export async function serveAssets(
  server: FastifyInstance,
  pages: readonly Page[],
): Promise<string> {
  const files = await readAssets(pages)
  const hash = createHash('sha256')
  for (const text of files.values()) hash.update(text)
  const version = hash.digest('hex').slice(0, 12)

  server.get<{ Params: { assetsVersion: string; '*': string } }>(
    '/assets/:assetsVersion/*',
    { schema: { hide: true } },
    ({ params }, reply) => {
      const text = files.get(params['*'])
      if (text === undefined) throw new ProblemError('not_found', 'The console has no such file.')
      // During a deploy, a page from one release may ask a process of another for its files.
      if (params.assetsVersion === version) {
        reply.header('cache-control', 'private, max-age=31536000, immutable')
      }
      const type = params['*'].endsWith('.css') ? 'css' : 'javascript'
      return reply.type(`text/${type}; charset=utf-8`).send(text)
    },
  )
  return version
}

async function readAssets(pages: readonly Page[]): Promise<Map<string, string>> {
  const require = createRequire(import.meta.url)
  const readLibrary = (path: string): Promise<string> => readFile(require.resolve(path), 'utf8')
  // When this module runs from its source, the compiled scripts are in the workspace's build.
  const built = import.meta.url.replace(/\/src(\/admin\/console\/assets\.ts)$/, '/dist$1')

  const sheets = [await readLibrary('uplot/dist/uPlot.min.css'), style]
  const files = new Map([
    ['console.css', sheets.concat(pages.map((p) => p.style ?? '')).join('\n')],
  ])
  for (const [name, path] of Object.entries(libraries)) {
    files.set(`${name}.js`, await readLibrary(`${name}/${path}`))
  }
  for (const path of ownScripts) {
    const source = await readFile(new URL(path, built), 'utf8')
    // A browser needs an import map for a bare name, and the policy forbids an inline one.
    files.set(path, source.replace(/ from '(\w+)'/g, " from '../$1.js'"))
  }
  return files
}
