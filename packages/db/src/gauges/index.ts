export * from './read-gauges.ts'
export * from './snapshots.ts'
