export * from './dossiers.ts'
export * from './lines.ts'
export * from './list-jobs.ts'
export * from './pauses.ts'
