export * from './backlogs.ts'
export * from './end-unrun.ts'
export * from './line-up-due.ts'
export * from './user-transaction.ts'
