export { ProblemError } from '@inturn/client'
export { type AppModule, hasAppModule, loadAppModule } from './app-module.ts'
export { aBasePath } from './base-path.ts'
export { chooseDatabase, chooseRedis } from './connections.ts'
export {
  explainOutage,
  hidePasswords,
  isEntryPoint,
  listenError,
  oneLine,
  runToExit,
  StartError,
} from './failure.ts'
export {
  httpUrl,
  type ReadyMessage,
  stopRequested,
} from './lifecycle.ts'
export { createServiceLogger } from './logger.ts'
export { anOrigin } from './origin.ts'
export { prepareService, serveUntilStopped } from './run-service.ts'
export {
  defaultKeepAliveMs,
  defaultMaxBacklog,
  defaultMaxConnections,
  defaultRetentionMs,
  maxRetentionMs,
  readSettings,
  type Settings,
} from './settings.ts'
