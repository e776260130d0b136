export * from './forget.ts'
export * from './prune.ts'
export * from './step-size.ts'
