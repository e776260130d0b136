import { join } from 'node:path'
import { defineSuite } from '../../vitest.shared.ts'

export default {
  ...defineSuite({ stores: 'empty', include: ['test/upgrade/*.test.ts'] }),
  root: join(import.meta.dirname, '../..'),
}
