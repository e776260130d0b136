import type postgres from 'postgres'
import type { Pool } from '../connection/pool.ts'

// A prepared statement keeps the types that its parameters had when it was prepared. If a column is
// widened afterwards, most types then refuse a new value, and the job runs again unprepared. These
// types would cut the value short without an error, so a statement that has one is not prepared.

/**
 * The type ids of real, double precision, money, char, date, time and timestamp, and of their
 * arrays.
 */
const lossyOids = new Set([
  ...[700, 1021, 701, 1022, 790, 791, 1042, 1014],
  ...[1082, 1182, 1083, 1183, 1114, 1115],
])
/** Postgres infers the type of such a parameter, and postgres.js spends no round trip on asking. */
export const unknownOid = 705
const maxRememberedTexts = 1_000

type Parameters = postgres.ParameterOrJSON<never>[]

const typesByPool = new WeakMap<Pool, Map<string, readonly number[]>>()

/** Notes the types that Postgres gave a statement's parameters, if one is lossy. */
export function noteParameterTypes(pool: Pool, text: string, rows: postgres.Row[]): void {
  const oids = (rows as postgres.RowList<postgres.Row[]>).statement.types
  const known = typesByPool.get(pool) ?? new Map<string, readonly number[]>()
  typesByPool.set(pool, known)
  if (!oids.some((oid) => lossyOids.has(oid))) return void known.delete(text)
  if (known.size >= maxRememberedTexts && !known.has(text)) {
    // The connections may hold a prepared form of the texts that are forgotten, so they are replaced.
    known.clear()
    void pool.close()
  }
  known.set(text, oids)
}

/** Returns the parameters with which to run a statement unprepared, or undefined if it may be prepared. */
export function parametersIfLossy(
  pool: Pool,
  text: string,
  given: Parameters,
): Parameters | undefined {
  const oids = typesByPool.get(pool)?.get(text)
  if (!oids) return undefined
  return given.map((value, index) => {
    const oid = oids[index] as number
    if (value === undefined || (typeof value === 'object' && value !== null)) return value
    return pool.typed(value, lossyOids.has(oid) ? unknownOid : oid) as never
  })
}
