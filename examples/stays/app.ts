import { defineApp } from 'inturn'
import { book } from './mutations.ts'

export { routes } from './routes.ts'

export default defineApp({
  mutations: { book },
  migrations: './drizzle',
})
