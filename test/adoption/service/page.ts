import { createClient } from 'inturn/client'
import type app from './app.ts'

export const shopClient = (url: string, cookie: string) =>
  createClient<typeof app>({ url, headers: { cookie } })

export const withdraw = (client: ReturnType<typeof shopClient>, amount: bigint) =>
  client.call('withdraw', { accountId: 1, amount })
