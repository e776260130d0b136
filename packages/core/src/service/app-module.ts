// Finds and imports the user's app module, and validates its exports.

import { realpathSync, statSync } from 'node:fs'
import { createRequire, Module } from 'node:module'
import { pathToFileURL } from 'node:url'
import type { DatabaseSource } from '@inturn/db'
import type { RedisSource } from '@inturn/locks'
import { z } from 'zod'
import { type App, isApp } from '../definitions/app.ts'
import { oneLine, StartError } from './failure.ts'

const defaultPaths = ['app', 'src/app'].flatMap((name) =>
  ['ts', 'mts', 'js', 'mjs'].map((extension) => `${name}.${extension}`),
)

export interface AppModule {
  /** The path is absolute. */
  path: string
  app: App
  /** A Fastify plugin. Core checks only that it is a function. */
  routes: unknown
  connections: { database?: DatabaseSource | undefined; redis?: RedisSource | undefined }
}

const isFunction = (value: unknown): boolean => typeof value === 'function'

const shape = z.object({
  default: z.custom<App>(isApp, 'must be the app: `export default defineApp({ mutations })`'),
  routes: z.custom(isFunction, 'must be a Fastify plugin, which is a function').optional(),
  connections: z
    .strictObject(
      {
        database: z
          .union(
            [z.string(), z.looseObject({ url: z.string() })],
            'must be a URL, or postgres.js options with `url`',
          )
          .optional(),
        redis: z
          .custom<RedisSource>(
            (value) => typeof value === 'string' || isFunction(value),
            'must be a URL, or a function that makes an ioredis client',
          )
          .optional(),
      },
      'must be an object with `database`, `redis` or both',
    )
    .default({}),
})

export async function loadAppModule(given: string | undefined): Promise<AppModule> {
  const name = locate(given)
  const path = realpathSync(name)
  const exports = await importModule(path).catch((error: unknown) => {
    const reason = oneLine(error).replace(/\.$/, '')
    throw new StartError(
      `Could not load ${name}: ${reason}${userCodeLocation(error)}. Fix the app module.`,
    )
  })
  const { data, error } = shape.safeParse({
    default: exports.default,
    routes: exports.routes,
    connections: exports.connections,
  })
  if (error) {
    const problems = error.issues.map(
      ({ path, message }) => `The \`${path.join('.')}\` export of ${name} ${message}.`,
    )
    throw new StartError(problems.join(' '))
  }
  return { path, app: data.default, routes: data.routes, connections: data.connections }
}

export function hasAppModule(): boolean {
  return defaultPaths.some(isFile)
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() === true
}

function locate(given: string | undefined): string {
  const candidates = given === undefined ? defaultPaths : [given]
  const found = candidates.find(isFile)
  if (found) return found
  const missing = given === undefined ? 'app.ts, app.js or src/app.ts' : `file ${given}`
  throw new StartError(
    `There is no ${missing} in ${process.cwd()}. ` +
      'Give the path of the module whose default export is `defineApp(…)`.',
  )
}

/** Returns the first stack frame that is in the user's own code, as text to append to a message. */
function userCodeLocation(error: unknown): string {
  const frames = error instanceof Error ? (error.stack ?? '').split('\n') : []
  const ownPackage = new URL('../..', import.meta.url).pathname
  const location = frames
    .map((frame) => frame.match(/^\s+at (?:.*\()?(?:file:\/\/)?(\/.*:\d+):\d+\)?$/)?.[1])
    .find(
      (location) =>
        location && !location.includes('/node_modules/') && !location.startsWith(ownPackage),
    )
  return location ? ` (at ${location})` : ''
}

const drizzleEntries = ['drizzle-orm', 'drizzle-orm/pg-core', 'drizzle-orm/postgres-js']
const inturnEntries = ['inturn', 'inturn/db', 'inturn/locks']

let tsxRegistered: Promise<void> | undefined

/**
 * Imports a user's module and returns its exports. It may be TypeScript or JavaScript, and ESM or
 * CommonJS.
 */
async function importModule(path: string): Promise<Record<string, unknown>> {
  await shareWithCommonJs(path)
  tsxRegistered ??= registerTsx()
  await tsxRegistered

  const exports = await import(pathToFileURL(path).href)
  // A CommonJS module arrives whole as the default export.
  const whole = exports.default
  return whole?.__esModule || whole?.default ? whole : exports
}

async function registerTsx(): Promise<void> {
  // `tsImport` is unsuitable, because its private module cache would give the app a second copy of
  // inturn.
  const [esm, commonJs] = await Promise.all([import('tsx/esm/api'), import('tsx/cjs/api')])
  esm.register()
  commonJs.register()
  process.setSourceMapsEnabled(true)
}

/**
 * Puts the ES modules of drizzle-orm and inturn into the cache of `require`. Otherwise it would
 * load drizzle-orm's CommonJS build and a transpiled inturn, whose classes are not the ones that
 * the command uses.
 */
async function shareWithCommonJs(path: string): Promise<void> {
  const require = createRequire(path)
  for (const entry of [...drizzleEntries, ...inturnEntries]) {
    let file: string
    try {
      file = require.resolve(entry)
    } catch {
      // If the module needs this package, its own import fails with a better message.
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
