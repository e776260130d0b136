import type * as orm from 'drizzle-orm'
import type { FastifyInstance } from 'fastify'
import type * as core from 'inturn'
import type * as api from 'inturn/api'
import type { HttpClient } from 'inturn/client'
import type { Locks } from 'inturn/locks'
import type { TestApp } from 'inturn/testing'
import type * as ioredis from 'ioredis'
import type * as pg from 'pg'
import type * as zod from 'zod'
import type * as own from './app.ts'
import type * as tables from './tables.ts'

/** What the manual's code uses without importing or defining it. */
declare global {
  const defineApp: typeof core.defineApp
  const effect: typeof core.effect
  const mutation: typeof core.mutation
  const reject: typeof core.reject
  const resource: typeof core.resource
  const retryAfter: typeof core.retryAfter
  type Routes = api.Routes
  const z: typeof zod.z
  const eq: typeof orm.eq
  const sql: typeof orm.sql
  const Redis: typeof ioredis.Redis

  const app: typeof own.default
  const release: typeof own.release
  const settle: typeof own.settle
  const schema: typeof tables
  const accounts: typeof tables.accounts
  const holds: typeof tables.holds
  const ledger: typeof tables.ledger
  const orders: typeof tables.orders

  const client: HttpClient<typeof app>
  const inturn: core.Inturn<typeof app>
  const server: FastifyInstance
  const locks: Locks
  const stays: TestApp<typeof app>
  const db: core.Db
  const pool: pg.Pool
  const wallets: { withdraw(id: string, cents: number): Promise<number> }
  const caller: core.Caller
  const signal: AbortSignal
  const cents: number
  const adminToken: string
  const database: string
  const redis: string
  const holdId: string
  const orderId: string
  const idempotencyKey: string
  const tomorrow: string
  const sentinels: ioredis.SentinelAddress[]
  const payments: {
    charge(request: {
      cents: number
      idempotencyKey: string
      signal: AbortSignal
    }): Promise<{ id: string }>
  }
  function readSessionToken(cookie: string | undefined): string
  function findSession(cookie: string | undefined): Promise<core.Caller | undefined>
}

/** What the host's own login puts on a request. */
declare module 'fastify' {
  interface FastifyRequest {
    user: core.Caller
  }
}
