import { join } from 'node:path'
import { defineConfig } from 'vitest/config'
import { cleanUpAfterFile, everyFile } from '../../vitest.shared.ts'
import { chosenSetup } from './setups.ts'

export default defineConfig({
  test: {
    ...everyFile,
    root: join(import.meta.dirname, '../..'),
    fileParallelism: false,
    // The proofs are not named *.test.ts, which keeps them out of `npm test`.
    include: [`test/matrix/${chosenSetup().proof}`, 'test/system/**/*.test.ts'],
    globalSetup: 'test/matrix/global-setup.ts',
    setupFiles: cleanUpAfterFile,
  },
})
