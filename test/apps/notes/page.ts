// What a page of this app would load.
import { createClient } from 'inturn/client'
import type app from './app.ts'

export const client = createClient<typeof app>({ url: '/', headers: { authorization: 'ann' } })
