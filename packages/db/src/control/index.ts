export * from './end-unrun.ts'
export * from './line-up-due.ts'
