import { drizzle } from 'drizzle-orm/node-postgres'
import { joinJobs } from 'inturn/pg'
import { Pool } from 'pg'
import type { Contender } from './contender.ts'
import { inturnOn } from './inturn.ts'
import { plainApp } from './plain-app.ts'

function onPoolOf(database: string): Required<Pick<Contender, 'serve'>> {
  const pool = joinJobs(new Pool({ connectionString: database }))
  return inturnOn(plainApp({}, drizzle(pool))) as Required<Contender>
}

/** The handler of `inturn-plain`, with its queries sent through a pool from `joinJobs`. */
export const contender: Contender = {
  ...inturnOn(plainApp()),
  serve: (setup) => onPoolOf(setup.database).serve(setup),
}
