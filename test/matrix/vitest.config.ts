import { join } from 'node:path'
import { defineConfig } from 'vitest/config'
import { cleanUpAfterFile, everyFile } from '../../vitest.shared.ts'

export default defineConfig({
  test: {
    ...everyFile,
    root: join(import.meta.dirname, '../..'),
    fileParallelism: false,
    // The proofs are not named *.test.ts, which keeps them out of `npm test`. run.ts names one.
    include: [`test/matrix/${process.env.INTURN_TEST_PROOF}`, 'test/system/**/*.test.ts'],
    // That test of packaging needs the plain stores of `npm test`, and cannot use a setup's.
    exclude: ['test/system/bundle.test.ts'],
    globalSetup: 'test/matrix/global-setup.ts',
    setupFiles: cleanUpAfterFile,
  },
})
