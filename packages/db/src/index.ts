export { DatabaseUnreachableError, NotMigratedError, StaleFenceError } from './errors.ts'
export { type Fenceable, fenced } from './fenced.ts'
