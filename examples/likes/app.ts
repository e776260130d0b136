import { defineApp } from 'inturn'
import { like, setLike } from './mutations.ts'

export { routes } from './routes.ts'

export default defineApp({
  mutations: { like, setLike },
  migrations: './drizzle',
  // DEMO ONLY: this believes whatever the header says. A real app verifies a token or a cookie
  // here, and returns nothing to answer 401.
  authenticate: (headers) => ({ id: String(headers['x-user'] || 'guest') }),
})
