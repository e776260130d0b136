import { describe } from 'vitest'
import { testLibrary } from './suite.ts'

describe.for(['pg', 'drizzle', 'kysely', 'knex', 'typeorm'] as const)('with %s', (name) => {
  testLibrary(name)
})
