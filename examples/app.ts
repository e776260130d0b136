import { defineApp } from 'inturn'
import type { Routes } from 'inturn/api'
import bank, { routes as bankRoutes } from './bank/app.ts'
import likes, { routes as likesRoutes } from './likes/app.ts'
import stays, { routes as staysRoutes } from './stays/app.ts'

export default defineApp({
  mutations: { ...bank.mutations, ...stays.mutations, ...likes.mutations },
  migrations: [...bank.migrations, ...stays.migrations, ...likes.migrations],
  // DEMO ONLY: the caller is whoever the `x-user` header names.
  authenticate: likes.authenticate,
})

export const routes: Routes = async (server, context) => {
  await bankRoutes(server, context)
  await staysRoutes(server, context)
  await likesRoutes(server, context)
}
