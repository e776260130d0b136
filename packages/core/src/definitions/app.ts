import type { IncomingHttpHeaders } from 'node:http'
import { dirname, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { checkOptions } from '@inturn/common'
import callsites from 'callsites'
import { z } from 'zod'
import type { Definition, Mutation } from './mutation.ts'
import { definitionOf, isMutation } from './mutation.ts'
import { aFunction } from './options.ts'
import type { Caller, Db } from './register.ts'

export type Mutations = Record<string, Mutation>

type Authenticated = Caller | null | undefined

/** A drizzle-kit folder whose history is not in `drizzle.__drizzle_migrations`. */
export interface MigrationFolder<Path extends string | URL = string | URL> {
  folder: Path
  /** drizzle's `migrationsTable`. The default is `__drizzle_migrations`. */
  table?: string | undefined
  /** drizzle's `migrationsSchema`. The default is `drizzle`. */
  schema?: string | undefined
}

export interface AppOptions<Defined extends Mutations = Mutations> {
  /** By the names that callers submit and that jobs are stored under. */
  mutations: Defined
  /** A drizzle-kit folder, or several, relative to the module that calls `defineApp`. */
  migrations?: string | URL | MigrationFolder | readonly (string | URL | MigrationFolder)[]
  /** drizzle's, for `tx.query`. */
  schema?: Record<string, unknown>
  /** drizzle's, for columns that are declared without a name. */
  casing?: 'snake_case' | 'camelCase'
  /** Gives the caller, or nothing for 401. Without it, everyone is one anonymous caller. */
  authenticate?(
    headers: IncomingHttpHeaders,
    context: { db: Db },
  ): Authenticated | Promise<Authenticated>
  /**
   * The headers that `authenticate` may take from a STOMP CONNECT frame, beside `authorization`,
   * `cookie`, `login` and `passcode`. Never list one that you trust because a proxy sets it.
   */
  connectHeaders?: readonly string[]
  /** Lets an app without `authenticate` be served beyond loopback, to anyone who can reach it. */
  anonymous?: boolean
  /** Whether a caller may see a key's events. Without it, no key can be watched over HTTP. */
  canWatch?(key: string, context: { caller: Caller; db: Db }): boolean | Promise<boolean>
}

/** What `defineApp` gives. */
export interface App<Defined extends Mutations = Mutations>
  extends Readonly<Omit<AppOptions<Defined>, 'migrations'>> {
  readonly kind: 'app'
  /** With absolute paths. */
  readonly migrations: readonly (string | MigrationFolder<string>)[]
}

/** Postgres cuts a longer name short, and the table would then not be found under it. */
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
  migrations: z
    .union(
      [aFolder, z.array(aFolder)],
      'expected a folder, { folder, table?, schema? }, or several',
    )
    .optional(),
  schema: z.custom((value) => typeof value === 'object', 'expected the tables by name').optional(),
  casing: z.enum(['snake_case', 'camelCase']).optional(),
  authenticate: aFunction.optional(),
  connectHeaders: z.array(z.string().min(1)).optional(),
  anonymous: z.boolean().optional(),
  canWatch: aFunction.optional(),
}

/** Gathers mutations under their names. The app module exports the result as its default. */
export function defineApp<Defined extends Mutations>(options: AppOptions<Defined>): App<Defined> {
  checkOptions('defineApp()', optionShape, options)
  const home = dirname(toPath(callsites()[1]?.getFileName() ?? '.'))
  const absolute = (folder: string | URL): string => resolve(home, toPath(folder))
  const migrations = [options.migrations ?? []]
    .flat()
    .map((given) =>
      typeof given === 'string' || given instanceof URL
        ? absolute(given)
        : { ...given, folder: absolute(given.folder) },
    )
  return { ...options, kind: 'app', migrations }
}

function toPath(place: string | URL): string {
  return String(place).startsWith('file:') ? fileURLToPath(place) : String(place)
}

export function isApp(value: unknown): value is App {
  return Object(value).kind === 'app' && 'mutations' in Object(value)
}

export const anApp: z.ZodType = z.custom(isApp, 'expected what defineApp() returns')

export function findDefinition(app: App, name: string): Definition | undefined {
  const mutation = Object.hasOwn(app.mutations, name) ? app.mutations[name] : undefined
  return mutation && definitionOf(mutation)
}

const namesByApp = new WeakMap<App, Map<unknown, string>>()

/** The name under which the app lists a mutation: the first, if it has several. */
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
