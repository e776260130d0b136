export { runDev } from './dev/dev.ts'
export { runInit } from './init/init.ts'
