import { defineApp } from 'inturn'
import type { Routes } from 'inturn/api'
import bank, { routes as bankRoutes } from './bank/app.ts'
import likes, { routes as likesRoutes } from './likes/app.ts'
import rooms, { routes as roomsRoutes } from './rooms/app.ts'
import { authenticateDiner, isDiner } from './rooms/diners.ts'
import stays, { routes as staysRoutes } from './stays/app.ts'
import { holdSale, setStage } from './tour/mutations.ts'
import { routes as tourRoutes } from './tour/routes.ts'

export default defineApp({
  mutations: {
    ...bank.mutations,
    ...stays.mutations,
    ...likes.mutations,
    ...rooms.mutations,
    setStage,
    holdSale,
  },
  migrations: [...bank.migrations, ...stays.migrations, ...likes.migrations, ...rooms.migrations],
  async authenticate(headers, context) {
    if ('x-diner-secret' in headers) return authenticateDiner(headers)
    // DEMO ONLY: the caller is whoever the `x-user` header names. But not a diner: rooms show
    // their members' ids.
    const named = await likes.authenticate?.(headers, context)
    return named && !isDiner(named) ? named : undefined
  },
  connectHeaders: ['x-diner-secret', 'x-user'],
  canWatch: async (key, context) =>
    (await bank.canWatch?.(key, context)) || (await rooms.canWatch?.(key, context)) || false,
})

export const routes: Routes = async (server, context) => {
  for (const add of [bankRoutes, staysRoutes, likesRoutes, roomsRoutes, tourRoutes]) {
    await add(server, context)
  }
}
