import type { Routes } from 'inturn/api'
import { servePage } from '../pages/serve-page.ts'

export const routes: Routes = (server) =>
  servePage(server, '/', new URL('page/tour', import.meta.url))
