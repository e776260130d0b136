import { defineApp } from 'inturn'
import { book, hold, pay, release } from './mutations.ts'

export { routes } from './routes.ts'

export default defineApp({
  mutations: { book, hold, pay, release },
  migrations: './drizzle',
})
