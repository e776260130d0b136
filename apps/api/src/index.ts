export type { Routes } from './app-routes.ts'
export { type ApiOptions, inturnApi, inturnApi as default } from './plugin.ts'
