import { defineSuite } from '../../vitest.shared.ts'

export default defineSuite({ stores: 'none' })
