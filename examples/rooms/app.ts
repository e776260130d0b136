import { defineApp } from 'inturn'
import { authenticateDiner } from './diners.ts'
import {
  dropItem,
  freeSeat,
  joinRoom,
  leaveRoom,
  markPresent,
  markReady,
  openRoom,
  pickItem,
  settleRoom,
} from './mutations.ts'

export { routes } from './routes.ts'

export default defineApp({
  mutations: {
    openRoom,
    joinRoom,
    leaveRoom,
    markPresent,
    freeSeat,
    pickItem,
    dropItem,
    markReady,
    settleRoom,
  },
  migrations: './drizzle',
  authenticate: authenticateDiner,
  connectHeaders: ['x-diner-secret'],
  // Whoever has a room's link may look on, before joining too. No other key can be watched.
  canWatch: (key) => key.startsWith('room:'),
})
