import { existsSync, readFileSync } from 'node:fs'
import {
  type AppModule,
  hasAppModule,
  loadAppModule,
  readSettings,
  type Settings,
} from '@inturn/core'

const devEnvFile = '.inturn/env'

export interface Surroundings {
  module: Pick<AppModule, 'connections'> & Partial<AppModule>
  settings: Settings
}

/** Finds the stores as the services do, except that there need be no app module. */
export async function findStores(app: string | false | undefined): Promise<Surroundings> {
  const isWanted = app !== false && (app !== undefined || hasAppModule())
  const module = isWanted ? await loadAppModule(app) : { connections: {} }
  const given = readSettings()
  const ofDev = readDevSettings()
  // The Redis of `dev` knows nothing about another database.
  const isElsewhere =
    given.databaseUrl && ofDev.databaseUrl && given.databaseUrl !== ofDev.databaseUrl
  if (isElsewhere) return { module, settings: given }
  const databaseUrl = given.databaseUrl ?? ofDev.databaseUrl
  const redisUrl = given.redisUrl ?? ofDev.redisUrl
  const namespace = process.env.INTURN_NAMESPACE?.trim() ? given.namespace : ofDev.namespace
  return { module, settings: { ...given, databaseUrl, redisUrl, namespace } }
}

function readDevSettings(): Settings {
  const text = existsSync(devEnvFile) ? readFileSync(devEnvFile, 'utf8') : ''
  const variables = Array.from(text.matchAll(/^(\w+)=(.*)$/gm), ([, name, value]) => [name, value])
  return readSettings(Object.fromEntries(variables))
}
