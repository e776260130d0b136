import { defineApp, mutation, reject, type StoreOptions } from '@inturn/core'
import { freshNamespace, migratedDatabase, testRedisUrl } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import type { FastifyInstance } from 'fastify'
import { pino } from 'pino'
import postgres from 'postgres'
import { z } from 'zod'
import { createServer, type ServerOptions } from './server.ts'

const note = z.object({ on: z.string(), text: z.string().optional(), count: z.int().optional() })
const key = ({ on }: { on: string }): string => `note:${on}`

export const mutations = {
  write: mutation({ input: note, key, run: (input) => input }),
  echo: mutation({ input: z.unknown(), key: () => 'echo', run: (input) => input }),
  refuse: mutation({ input: note, key, run: () => reject('sold_out', { left: 0 }) }),
  explode: mutation({
    input: note,
    key,
    maxAttempts: 1,
    run: ({ text }) => {
      throw new Error(`It broke: ${text}`)
    },
  }),
  guarded: mutation({
    input: note,
    key,
    async authorize({ on, text }, { db }) {
      if (on === 'broken') await db.execute(sql`select * from nowhere where text = ${text}`)
      return on === 'open'
    },
    run: () => null,
  }),
  settle: mutation({ input: note, key, internal: true, run: () => null }),
}

export const app = defineApp({ mutations })

export type TestStores = StoreOptions & { database: string; redis: string }

export async function freshStores(): Promise<TestStores> {
  const database = await migratedDatabase()
  return { app, database, redis: testRedisUrl(), namespace: freshNamespace() }
}

export interface Answer {
  status: number
  headers: Headers
  text: string
  // biome-ignore lint/suspicious/noExplicitAny: the tests assert its shape
  body: any
}

type HeaderMap = Record<string, string>

export interface Http {
  url: string
  send(path: string, init?: RequestInit): Promise<Answer>
  get(path: string, headers?: HeaderMap): Promise<Answer>
  post(path: string, value: unknown, headers?: HeaderMap): Promise<Answer>
}

export async function listen(server: FastifyInstance): Promise<Http> {
  const url = await server.listen({ host: '127.0.0.1', port: 0 })
  async function send(path: string, init?: RequestInit): Promise<Answer> {
    const response = await fetch(url + path, init)
    const { status, headers } = response
    const text = await response.text()
    const isJson = headers.get('content-type')?.includes('json')
    return { status, headers, text, body: isJson ? JSON.parse(text) : undefined }
  }
  return {
    url,
    send,
    get: (path, headers) => send(path, { headers }),
    post: (path, value, headers) =>
      send(path, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...headers },
        body: JSON.stringify(value),
      }),
  }
}

export interface Api extends Http, AsyncDisposable {
  server: FastifyInstance
  stores: StoreOptions
  /** Lines at info level and above. */
  log: string[]
  /** The stored inputs, in the order of the line. */
  recorded(): Promise<unknown[]>
  close(): Promise<void>
}

/** A listening server on a database of its own, with no worker. */
export async function startApi(
  options: Partial<ServerOptions> = {},
  given?: TestStores,
): Promise<Api> {
  const stores = given ?? (await freshStores())
  const log: string[] = []
  const logger = pino({ level: 'info' }, { write: (line) => log.push(line) })
  const server = await createServer({ ...stores, logger, ...options })
  const direct = postgres(stores.database, { max: 1 })
  async function close(): Promise<void> {
    await Promise.all([server.close(), direct.end()])
  }
  return {
    ...(await listen(server)),
    server,
    stores,
    log,
    async recorded() {
      const rows = await direct`select input::text from inturn.jobs order by seq`
      return rows.map(({ input }) => JSON.parse(input))
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}
