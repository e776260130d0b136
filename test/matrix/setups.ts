import { type StartStores, startPlainStores } from '@inturn/test-support/global-setup'
import { startClusterStores } from './cluster/stores.ts'
import { startPooledStores } from './pgbouncer/stores.ts'
import { startTlsStores } from './tls/stores.ts'
import type { Versions } from './versions/programs.ts'

export interface Setup {
  startStores: StartStores
  /** Tests that pass only if the system really runs on this setup. */
  proof: string
  /** These come from conda-forge. Without them, it runs on the programs that `npm test` uses. */
  versions?: Versions
}

const onVersions = (versions: Versions): Setup => ({
  startStores: startPlainStores,
  proof: 'versions/proof.ts',
  versions,
})

export const setups: Record<string, Setup> = {
  cluster: { startStores: startClusterStores, proof: 'cluster/proof.ts' },
  pgbouncer: { startStores: startPooledStores, proof: 'pgbouncer/proof.ts' },
  tls: { startStores: startTlsStores, proof: 'tls/proof.ts' },
  newest: onVersions({ node: '26.10.0', postgres: '18.6', redis: '8.8.0' }),
  valkey: onVersions({ node: '26.10.0', postgres: '18.6', valkey: '9.1.0' }),
  oldest: onVersions({ node: '20.19.3', postgres: '14.1', redis: '6.2.5' }),
}

/** The one that `run.ts` started this vitest for. */
export function chosenSetup(): Setup {
  const setup = setups[process.env.INTURN_TEST_SETUP ?? '']
  if (!setup) throw new Error('No setup is chosen. Run `npm run test:matrix -- <setup>`.')
  return setup
}
