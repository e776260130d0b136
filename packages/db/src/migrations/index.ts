import { jobs } from './0001-jobs.ts'

/** A migration's place in this list is its version. A released one never changes. */
export const ownMigrations: readonly string[] = [jobs]
