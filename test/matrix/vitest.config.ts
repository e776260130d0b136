import { defineConfig } from 'vitest/config'
import { common } from '../../vitest.config.ts'
import { chosenSetup } from './setups.ts'

export default defineConfig({
  test: {
    ...common,
    fileParallelism: false,
    // The proofs are not named *.test.ts, which keeps them out of `npm test`.
    include: [`test/matrix/${chosenSetup().proof}`, 'test/system/**/*.test.ts'],
    globalSetup: 'test/matrix/global-setup.ts',
  },
})
