export * from './read-gauges.ts'
