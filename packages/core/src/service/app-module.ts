import { realpathSync, statSync } from 'node:fs'
import type { DatabaseSource } from '@inturn/db'
import type { RedisSource } from '@inturn/locks'
import { z } from 'zod'
import { type App, isApp } from '../definitions/app.ts'
import { oneLine, StartError } from './failure.ts'
import { importModule } from './import-module.ts'

const usualPaths = ['app', 'src/app'].flatMap((name) =>
  ['ts', 'mts', 'js', 'mjs'].map((extension) => `${name}.${extension}`),
)

export interface AppModule {
  /** Absolute. */
  path: string
  app: App
  /** A Fastify plugin. Core knows only that it is a function. */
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
    throw new StartError(`Could not load ${name}: ${reason}${origin(error)}. Fix the app module.`)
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
  return usualPaths.some(isFile)
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() === true
}

function locate(given: string | undefined): string {
  const candidates = given === undefined ? usualPaths : [given]
  const found = candidates.find(isFile)
  if (found) return found
  const missing = given === undefined ? 'app.ts, app.js or src/app.ts' : `file ${given}`
  throw new StartError(
    `There is no ${missing} in ${process.cwd()}. ` +
      'Give the path of the module whose default export is `defineApp(…)`.',
  )
}

/** The first place in the stack that is the user's own code. */
function origin(error: unknown): string {
  const frames = error instanceof Error ? (error.stack ?? '').split('\n') : []
  const ownPackage = new URL('../..', import.meta.url).pathname
  const place = frames
    .map((frame) => frame.match(/^\s+at (?:.*\()?(?:file:\/\/)?(\/.*:\d+):\d+\)?$/)?.[1])
    .find((place) => place && !place.includes('/node_modules/') && !place.startsWith(ownPackage))
  return place ? ` (at ${place})` : ''
}
