import setUp from '@inturn/test-support/global-setup'
import type { TestProject } from 'vitest/node'
import { chosenSetup } from './setups.ts'

/** Starts a setup's stores in place of the plain ones, so no test can fall back on those. */
export default function setUpMatrix(project: TestProject): Promise<() => Promise<void>> {
  return setUp(project, chosenSetup().startStores)
}
