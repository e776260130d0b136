// Reads and validates the environment variables that configure a process.

import { closestName, printable } from '@inturn/common'
import { z } from 'zod'
import { StartError } from './failure.ts'

/**
 * Parses a path such as `/orders`. The result has no trailing slash, so the root is an empty
 * string.
 */
export const basePathSchema: z.ZodType<string, string> = z
  .string()
  .regex(/^(\/(?!\.\.?(\/|$))[\w.~%@+-]+)*\/?$/, 'must be a path such as /orders')
  .transform((path) => path.replace(/\/$/, ''))

/**
 * Parses `*` or an origin. The result is spelled as browsers send it: in lower case, with no
 * trailing slash or default port.
 */
export const originSchema: z.ZodType<string, string> = z
  .string()
  .refine(
    (text) => text === '*' || (/^[\w+.-]+:\/\/[^/?#@*\s]+\/?$/.test(text) && URL.canParse(text)),
    'must list origins, such as https://shop.example or http://localhost:5173, or be *',
  )
  .transform((text) => {
    if (text === '*') return text
    // `URL.origin` is "null" for a custom scheme, such as capacitor://localhost.
    const { protocol, host } = new URL(text)
    return `${protocol}//${host}`
  })

// Node fires a longer timer at once, and the exit deadline adds a few seconds.
const maxDurationMs = 2_000_000_000
const dayMs = 24 * 60 * 60 * 1_000
export const defaultRetentionMs: number = 7 * dayMs
export const maxRetentionMs: number = 100 * 365 * dayMs
export const defaultMaxBacklog = 100_000
export const defaultMaxConnections = 10_000
/**
 * A proxy answers 502 if it reuses a connection just as the server closes it, and some proxies keep
 * connections for 900 s.
 */
export const defaultKeepAliveMs = 920_000
const logLevels = ['trace', 'debug', 'info', 'warn', 'error', 'fatal'] as const

function wholeNumber(min: number, max: number, unit = '') {
  const error = `must be a whole number${unit} from ${min} to ${max}`
  return z
    .string()
    .regex(/^\d+$/, error)
    .transform(Number)
    .pipe(z.number(error).min(min, error).max(max, error))
}

const port = wholeNumber(0, 65_535)

const token = z
  .string()
  .regex(/^[!-~]+$/, 'must be printable ASCII without spaces, to fit in an HTTP header')

const variables = z.object({
  DATABASE_URL: z.string().optional(),
  REDIS_URL: z.string().optional(),
  HOST: z.string().default('127.0.0.1'),
  PORT: port.default(3000),
  INTURN_WORKER_PORT: port.optional(),
  INTURN_ADMIN_TOKEN: token.optional(),
  INTURN_ADMIN_READ_TOKEN: token.optional(),
  INTURN_BASE_PATH: basePathSchema.default(''),
  INTURN_DOCS: z.enum(['on', 'off'], 'must be on or off').default('on'),
  INTURN_MAX_CONNECTIONS: wholeNumber(1, 1_000_000).default(defaultMaxConnections),
  INTURN_KEEP_ALIVE_MS: wholeNumber(1_000, maxDurationMs, ' of milliseconds').default(
    defaultKeepAliveMs,
  ),
  INTURN_ALLOWED_ORIGINS: z
    .string()
    .transform((list) => list.split(/[\s,]+/).filter(Boolean))
    .pipe(z.array(originSchema))
    .default([]),
  INTURN_LEASE_MS: wholeNumber(100, maxDurationMs, ' of milliseconds').default(10_000),
  INTURN_CONCURRENCY: wholeNumber(1, 1_000).default(16),
  INTURN_DRAIN_MS: wholeNumber(0, maxDurationMs, ' of milliseconds').default(25_000),
  INTURN_MAX_BACKLOG: wholeNumber(1, 1_000_000_000).default(defaultMaxBacklog),
  INTURN_RETENTION_MS: wholeNumber(1_000, maxRetentionMs, ' of milliseconds').default(
    defaultRetentionMs,
  ),
  INTURN_NAMESPACE: z
    .string()
    .regex(/^[\w.:-]{1,128}$/, 'must be 1 to 128 letters, digits or any of "_.:-"')
    .default('inturn'),
  INTURN_LOG_LEVEL: z.enum(logLevels, `must be one of ${logLevels.join(', ')}`).default('info'),
})

export interface Settings {
  databaseUrl: string | undefined
  redisUrl: string | undefined
  host: string
  port: number
  workerPort: number | undefined
  adminToken: string | undefined
  adminReadToken: string | undefined
  basePath: string
  docs: boolean
  maxConnections: number
  keepAliveMs: number
  allowedOrigins: string[]
  leaseMs: number
  concurrency: number
  drainMs: number
  maxBacklog: number
  retentionMs: number
  namespace: string
  logLevel: (typeof logLevels)[number]
}

const warnedVariables = new Set<string>()

/**
 * A misspelled variable causes only a warning, because a platform or a later version may have set
 * it.
 */
function warnOfMisspelled(env: NodeJS.ProcessEnv): void {
  for (const [given, meant] of findMisspelled(env, Object.keys(variables.shape))) {
    if (warnedVariables.has(given)) continue
    warnedVariables.add(given)
    console.error(
      `inturn: ${printable(given)} is not a setting, and is ignored. Did you mean ${meant}?`,
    )
  }
}

export function readSettings(env: NodeJS.ProcessEnv = process.env): Settings {
  warnOfMisspelled(env)
  // Compose files and env files often turn an unset variable into an empty one.
  const set = Object.entries(env).map(([name, value]) => [name, value?.trim() || undefined])
  const { data, error } = variables.safeParse(Object.fromEntries(set))
  if (error) {
    // Values are left out, since a secret may have landed in the wrong variable.
    const problems = error.issues.map(({ path, message }) => `${String(path[0])} ${message}.`)
    throw new StartError([...new Set(problems)].join(' '))
  }
  if (data.INTURN_ADMIN_TOKEN && data.INTURN_ADMIN_TOKEN === data.INTURN_ADMIN_READ_TOKEN) {
    throw new StartError('INTURN_ADMIN_READ_TOKEN must differ from INTURN_ADMIN_TOKEN.')
  }
  return {
    databaseUrl: data.DATABASE_URL,
    redisUrl: data.REDIS_URL,
    host: data.HOST,
    port: data.PORT,
    workerPort: data.INTURN_WORKER_PORT,
    adminToken: data.INTURN_ADMIN_TOKEN,
    adminReadToken: data.INTURN_ADMIN_READ_TOKEN,
    basePath: data.INTURN_BASE_PATH,
    docs: data.INTURN_DOCS === 'on',
    maxConnections: data.INTURN_MAX_CONNECTIONS,
    keepAliveMs: data.INTURN_KEEP_ALIVE_MS,
    allowedOrigins: data.INTURN_ALLOWED_ORIGINS,
    leaseMs: data.INTURN_LEASE_MS,
    concurrency: data.INTURN_CONCURRENCY,
    drainMs: data.INTURN_DRAIN_MS,
    maxBacklog: data.INTURN_MAX_BACKLOG,
    retentionMs: data.INTURN_RETENTION_MS,
    namespace: data.INTURN_NAMESPACE,
    logLevel: data.INTURN_LOG_LEVEL,
  }
}

/** These variables are valid, but other code reads them. */
const otherNames = [
  'INTURN_CACHE_DIR',
  'INTURN_POSTGRES_BIN',
  'INTURN_PROGRAM_SOURCES',
  'INTURN_REDIS_BIN',
]
const testVariables = /^INTURN_(TEST_|CHROMIUM_BIN$|PROMTOOL_BIN$)/

/**
 * Returns each `INTURN_` variable that is close to a known one, with the name that was probably
 * meant.
 */
function findMisspelled(
  env: NodeJS.ProcessEnv,
  settingNames: readonly string[],
): [given: string, meant: string][] {
  const known = [...settingNames, ...otherNames]
  return Object.keys(env)
    .filter(
      (name) => /^INTURN_\w+$/i.test(name) && !known.includes(name) && !testVariables.test(name),
    )
    .flatMap((name) => {
      const bare = name.slice('INTURN_'.length)
      const meant = known.includes(bare) ? bare : closestName(name, known)
      return meant === undefined || env[meant] ? [] : [[name, meant]]
    })
}
