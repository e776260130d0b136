import { existsSync, readFileSync } from 'node:fs'
import {
  type AppModule,
  hasAppModule,
  loadAppModule,
  readSettings,
  type Settings,
} from '@inturn/core'

const devEnvFile = '.inturn/env'

export interface StoreConfig {
  module: Pick<AppModule, 'connections'> & Partial<AppModule>
  settings: Settings
}

/**
 * Finds the stores as the API and the worker do, except that the app module is optional. Settings
 * that the environment lacks come from an `inturn dev` that runs in this folder.
 */
export async function findStores(app: string | false | undefined): Promise<StoreConfig> {
  const isWanted = app !== false && (app !== undefined || hasAppModule())
  const module = isWanted ? await loadAppModule(app) : { connections: {} }
  const given = readSettings()
  const devSettings = readDevSettings()
  // If DATABASE_URL names another database, ignore `dev`, whose Redis knows nothing about that one.
  const isOtherDatabase =
    given.databaseUrl && devSettings.databaseUrl && given.databaseUrl !== devSettings.databaseUrl
  if (isOtherDatabase) return { module, settings: given }
  const databaseUrl = given.databaseUrl ?? devSettings.databaseUrl
  const redisUrl = given.redisUrl ?? devSettings.redisUrl
  const namespace = process.env.INTURN_NAMESPACE?.trim() ? given.namespace : devSettings.namespace
  return { module, settings: { ...given, databaseUrl, redisUrl, namespace } }
}

function readDevSettings(): Settings {
  const text = existsSync(devEnvFile) ? readFileSync(devEnvFile, 'utf8') : ''
  const variables = Array.from(text.matchAll(/^(\w+)=(.*)$/gm), ([, name, value]) => [name, value])
  return readSettings(Object.fromEntries(variables))
}
