import type { IncomingHttpHeaders } from 'node:http'
import { dirname, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { checkOptions } from '@inturn/common'
import callsites from 'callsites'
import { z } from 'zod'
import type { EffectDefinition } from './effect.ts'
import { isMutation, type Mutation, type PlainDefinition } from './mutation.ts'
import { functionSchema, type SubmitLimit, submitLimitSchema } from './options.ts'
import type { Caller, Db } from './register.ts'
import type { ResourceDefinition } from './resource.ts'
import { checkStaticSchedules, type StaticSchedule } from './schedule.ts'

export type Mutations = Record<string, Mutation>

type Authenticated = Caller | null | undefined

/** A drizzle-kit folder whose history is not in `drizzle.__drizzle_migrations`. */
export interface MigrationFolder<Path extends string | URL = string | URL> {
  folder: Path
  /** The same as drizzle's `migrationsTable`. The default is `__drizzle_migrations`. */
  table?: string | undefined
  /** The same as drizzle's `migrationsSchema`. The default is `drizzle`. */
  schema?: string | undefined
}

/**
 * An OpenAPI security scheme. `authenticate` sees only headers, so an API key cannot be in the
 * query.
 */
export type SecurityScheme = { description?: string } & (
  | { type: 'http'; scheme: string; bearerFormat?: string }
  | { type: 'apiKey'; in: 'header' | 'cookie'; name: string }
  | { type: 'oauth2'; flows: Record<string, object> }
  | { type: 'openIdConnect'; openIdConnectUrl: string }
)

export interface AppOptions<Defined extends Mutations = Mutations> {
  /** The app's mutations by name. Callers submit these names, and jobs are stored under them. */
  mutations: Defined
  /** The app's static schedules by id. Their ticks run as the anonymous caller. */
  schedules?: Record<string, StaticSchedule<NoInfer<Defined>>>
  /** A drizzle-kit folder, or several, relative to the module that calls `defineApp`. */
  migrations?: string | URL | MigrationFolder | readonly (string | URL | MigrationFolder)[]
  /** Your drizzle schema, which `tx.query` needs. */
  schema?: Record<string, unknown>
  /** The same as drizzle's `casing`. It applies to columns that are declared without a name. */
  casing?: 'snake_case' | 'camelCase'
  /**
   * Returns the caller of a request, or nothing to answer 401. Without this function, all requests
   * come from one anonymous caller.
   */
  authenticate?(
    headers: IncomingHttpHeaders,
    context: { db: Db },
  ): Authenticated | Promise<Authenticated>
  /**
   * Describes the credentials that `authenticate` reads, for `/docs` and generated clients. It
   * checks nothing. The default is a bearer token.
   */
  securityScheme?: SecurityScheme
  /**
   * The headers that `authenticate` may take from a STOMP CONNECT frame, beside `authorization`,
   * `cookie`, `login` and `passcode`. Never list one that you trust because a proxy sets it.
   */
  connectHeaders?: readonly string[]
  /**
   * Set this to serve an app without `authenticate` on an address other than loopback. Anyone who
   * can reach the address can then use the app.
   */
  anonymous?: boolean
  /**
   * Limits how many jobs each caller may submit, of all mutations together. A mutation's own
   * `submitLimit` applies as well.
   */
  submitLimit?: SubmitLimit
  /**
   * Decides whether a caller may see a key's events. Without this function, no key can be watched
   * over HTTP.
   */
  canWatch?(key: string, context: { caller: Caller; db: Db }): boolean | Promise<boolean>
}

/** An app, as `defineApp` returns it. */
export interface App<Defined extends Mutations = Mutations>
  extends Readonly<Omit<AppOptions<Defined>, 'migrations' | 'schedules'>> {
  readonly kind: 'app'
  readonly schedules?: Readonly<Record<string, StaticSchedule>>
  /** The migration folders, with absolute paths. */
  readonly migrations: readonly (string | MigrationFolder<string>)[]
}

/** Postgres truncates a longer name, and the table would then not be found under the full name. */
const maxNameBytes = 63

const aPath = z.union([z.string().min(1), z.instanceof(URL)])
const aName = z
  .string()
  .min(1)
  .refine(
    (name) => Buffer.byteLength(name) <= maxNameBytes,
    `expected at most ${maxNameBytes} bytes`,
  )
const aFolder = z.union([
  aPath,
  z.strictObject({ folder: aPath, table: aName.optional(), schema: aName.optional() }),
])

const aText = z.string().min(1)
const described = z.strictObject({ description: aText.optional() })
const aFlowName = z.enum(['authorizationCode', 'clientCredentials', 'implicit', 'password'])
const aSecurityScheme = z.discriminatedUnion('type', [
  described.extend({ type: z.literal('http'), scheme: aText, bearerFormat: aText.optional() }),
  described.extend({ type: z.literal('apiKey'), in: z.enum(['header', 'cookie']), name: aText }),
  described.extend({
    type: z.literal('oauth2'),
    flows: z.partialRecord(aFlowName, z.looseObject({ scopes: z.record(aText, z.string()) })),
  }),
  described.extend({ type: z.literal('openIdConnect'), openIdConnectUrl: aText }),
])

const optionShape: z.ZodRawShape = {
  mutations: z.record(
    z.string().regex(/^[A-Za-z][\w.-]{0,99}$/),
    z.custom(isMutation, 'expected what mutation() returns'),
    {
      error: ({ code }) =>
        code === 'invalid_key'
          ? 'a name is a letter, then up to 99 letters, digits, dots, dashes or underscores'
          : undefined,
    },
  ),
  schedules: z.record(z.string(), z.unknown()).optional(),
  migrations: z
    .union(
      [aFolder, z.array(aFolder)],
      'expected a folder, { folder, table?, schema? }, or several',
    )
    .optional(),
  schema: z.custom((value) => typeof value === 'object', 'expected the tables by name').optional(),
  casing: z.enum(['snake_case', 'camelCase']).optional(),
  authenticate: functionSchema.optional(),
  securityScheme: aSecurityScheme.optional(),
  connectHeaders: z.array(z.string().min(1)).optional(),
  anonymous: z.boolean().optional(),
  submitLimit: submitLimitSchema.optional(),
  canWatch: functionSchema.optional(),
}

/** Defines an app from its mutations. Make the result the default export of the app module. */
export function defineApp<Defined extends Mutations>(options: AppOptions<Defined>): App<Defined> {
  checkOptions('defineApp()', optionShape, options)
  if (options.securityScheme && !options.authenticate) {
    throw new TypeError(
      'securityScheme only describes credentials. Add authenticate to check them.',
    )
  }
  const { schedules = {}, mutations } = options as unknown as App
  checkStaticSchedules(
    schedules,
    new Map(Object.entries(mutations).map(([name, it]) => [name, definitionOf(it).input])),
  )
  const callerFolder = dirname(toPath(callsites()[1]?.getFileName() ?? '.'))
  const absolute = (folder: string | URL): string => resolve(callerFolder, toPath(folder))
  const migrations = [options.migrations ?? []]
    .flat()
    .map((given) =>
      typeof given === 'string' || given instanceof URL
        ? absolute(given)
        : { ...given, folder: absolute(given.folder) },
    )
  return { ...options, kind: 'app', migrations } as App<Defined>
}

function toPath(location: string | URL): string {
  return String(location).startsWith('file:') ? fileURLToPath(location) : String(location)
}

export function isApp(value: unknown): value is App {
  return Object(value).kind === 'app' && 'mutations' in Object(value)
}

export const appSchema: z.ZodType = z.custom(isApp, 'expected what defineApp() returns')

/** A mutation as the API and the workers see it, with its defaults filled in and its types erased. */
export type Definition = PlainDefinition | ResourceDefinition | EffectDefinition

/** Returns the definition that `toMutation` wrapped. */
export function definitionOf(mutation: Mutation): Definition {
  return (mutation as Mutation & { '~definition': Definition })['~definition']
}

export function findDefinition(app: App, name: string): Definition | undefined {
  const mutation = Object.hasOwn(app.mutations, name) ? app.mutations[name] : undefined
  return mutation && definitionOf(mutation)
}

const namesByApp = new WeakMap<App, Map<unknown, string>>()

/**
 * Returns the name under which the app lists a mutation, or the first name if there are several.
 */
export function findName(app: App, mutation: unknown): string | undefined {
  let names = namesByApp.get(app)
  if (!names) {
    names = new Map(
      Object.entries(app.mutations)
        .reverse()
        .map(([name, it]) => [it, name]),
    )
    namesByApp.set(app, names)
  }
  return names.get(mutation)
}

export function namesWithOnEnd(app: App): string[] {
  return Object.keys(app.mutations).filter((name) => findDefinition(app, name)?.onEnd)
}
