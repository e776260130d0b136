export type * from './event.ts'
export type * from './job.ts'
export * from './limits.ts'
export * from './problem.ts'
