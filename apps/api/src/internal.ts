export type { Routes } from './app-routes.ts'
export { createHandler, type Handler, type HandlerOptions } from './handler/create-handler.ts'
export { type ApiOptions, inturnApi } from './plugin.ts'
export { createServer, type ServerOptions } from './server.ts'
