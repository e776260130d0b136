import { defineSuite } from '../../vitest.shared.ts'

export default defineSuite({
  stores: 'empty',
  timed: ['src/**/*.test.ts'],
  types: ['src/**/*.test-d.ts'],
})
