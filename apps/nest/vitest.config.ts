import { defineSuite } from '../../vitest.shared.ts'

export default defineSuite({ stores: 'migrated', types: ['src/**/*.test-d.ts'] })
