export type { Routes } from './app-routes.ts'
export { type ApiOptions, inturnApi } from './plugin.ts'
export { createServer, type ServerOptions } from './server.ts'
