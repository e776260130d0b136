import { defineApp } from 'inturn'
import { deposit, transfer, withdraw } from './mutations.ts'

export { routes } from './routes.ts'

export default defineApp({
  mutations: { deposit, withdraw, transfer },
  migrations: './drizzle',
})
