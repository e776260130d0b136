import { createLocks } from 'inturn/locks'
import type { OpenLock } from './lock.ts'

/** As it comes: fair, fenced and renewed. */
export const openLock: OpenLock = (redis) => createLocks({ redis })
