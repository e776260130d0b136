import { createRequire, Module } from 'node:module'
import { pathToFileURL } from 'node:url'

const drizzleEntries = ['drizzle-orm', 'drizzle-orm/pg-core', 'drizzle-orm/postgres-js']
const inturnEntries = ['inturn', 'inturn/db', 'inturn/locks']

/** Imports a user's module, TypeScript or JavaScript, ESM or CommonJS, and gives its exports. */
export async function importModule(path: string): Promise<Record<string, unknown>> {
  await shareWithCommonJs(path)
  // Not `tsImport`: its private module cache would give the app a second inturn.
  const [esm, commonJs] = await Promise.all([import('tsx/esm/api'), import('tsx/cjs/api')])
  esm.register()
  commonJs.register()
  process.setSourceMapsEnabled(true)

  const exports = await import(pathToFileURL(path).href)
  // A CommonJS module arrives whole as the default export.
  const whole = exports.default
  return whole?.__esModule || whole?.default ? whole : exports
}

/**
 * `require` would load drizzle-orm's CommonJS build and a transpiled inturn, whose classes are
 * not the ones that the command uses. So its cache gets the ES modules first.
 */
async function shareWithCommonJs(path: string): Promise<void> {
  const require = createRequire(path)
  for (const entry of [...drizzleEntries, ...inturnEntries]) {
    let file: string
    try {
      file = require.resolve(entry)
    } catch {
      // If the module needs it, its own import fails with the better message.
      continue
    }
    const exports = await import(drizzleEntries.includes(entry) ? entry : pathToFileURL(file).href)
    require.cache[file] ??= Object.assign(new Module(file), {
      filename: file,
      loaded: true,
      exports,
    })
  }
}
