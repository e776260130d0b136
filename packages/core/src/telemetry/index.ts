export * from './metrics.ts'
export * from './scraper.ts'
export * from './traces.ts'
