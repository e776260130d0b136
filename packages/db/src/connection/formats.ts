import { drizzle } from 'drizzle-orm/postgres-js'
import type { Connection, Pool } from './pool.ts'
import type { Statement } from './statements.ts'

// A server, a database or a role may choose how values are written as text, and the driver reads only
// one form of each. They are pinned for a transaction, since PgBouncer refuses most of them at startup.
// A job's transaction pins the same ones in `inturn.mark_transaction`.

export const formats: Readonly<Record<string, string>> = {
  // This does not change the order in which the server reads a date such as 04/03/2030.
  DateStyle: 'ISO',
  IntervalStyle: 'postgres',
  extra_float_digits: '1',
  bytea_output: 'hex',
  standard_conforming_strings: 'on',
  array_nulls: 'on',
}

const asQuery = `select ${Object.entries(formats).map(([name, value]) => `set_config('${name}', '${value}', true)`)}`
const asCommands = Object.entries(formats)
  .map(([name, value]) => `set local ${name} = '${value}'`)
  .join(';')

export function pinFormats(sql: Connection): Statement {
  return sql.unsafe(asQuery, [], { simple: false, prepare: true })
}

/** Pins the formats without taking a snapshot, so that the isolation level can still be set. */
export function pinFormatsFirst(sql: Connection): Statement {
  return sql.unsafe(asCommands)
}

/** The type ids of timestamptz, and of its array, its range and its multirange. */
const zonedOids = [1184, 1185, 3910, 4534]

/** Installs the parsers that drizzle's columns expect, and has them give instants in UTC. */
export function useDrizzleTypes(pool: Pool): Pool {
  drizzle(pool)
  for (const oid of zonedOids) pool.options.parsers[oid] = inUtc
  return pool
}

const zonedTime =
  /(\d{4,})-(\d\d)-(\d\d)[ T](\d\d):(\d\d):(\d\d)(\.\d+)?(?!\+00(?!:))([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?( BC)?/g

/**
 * Rewrites times as a session in UTC would give them. JavaScript cannot read the offsets with seconds
 * that most zones had before 1900. The session's zone stays, since `current_date` must agree with the
 * app's other connections.
 */
export function inUtc(text: string): string {
  return text.replace(zonedTime, (whole, ...parts: (string | undefined)[]) => {
    const [year, month, day, hour, minute, second] = parts.map(Number) as number[]
    const [fraction = '', sign, hours, minutes = 0, seconds = 0, era] = parts.slice(6)
    const offset =
      Number(`${sign}1`) * (Number(hours) * 3_600 + Number(minutes) * 60 + Number(seconds))
    const time = new Date(0)
    time.setUTCFullYear(era ? 1 - Number(year) : Number(year), Number(month) - 1, day)
    time.setUTCHours(Number(hour), minute, Number(second) - offset)
    const utcYear = time.getUTCFullYear()
    if (Number.isNaN(utcYear)) return whole
    const shownYear = String(utcYear > 0 ? utcYear : 1 - utcYear).padStart(4, '0')
    const rest = time.toISOString().slice(-20, -5)
    // In JSON, Postgres writes a T between the date and the time.
    const zoned = whole.includes('T')
      ? `${rest}${fraction}+00:00`
      : `${rest.replace('T', ' ')}${fraction}+00`
    return `${shownYear}${zoned}${utcYear > 0 ? '' : ' BC'}`
  })
}
