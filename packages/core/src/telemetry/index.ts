export * from './metrics.ts'
export * from './printable.ts'
export * from './scraper.ts'
export * from './traces.ts'
