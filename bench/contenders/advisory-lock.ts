import { advisoryLock } from '../strategies/in-postgres.ts'
import { inPostgres } from './in-postgres.ts'

export const contender = inPostgres(advisoryLock)
