export * from './metrics.ts'
export * from './traces.ts'
