import { inProcessMutex, lockInsideTransaction, noLock, shortLease } from '../strategies/flawed.ts'
import { advisoryLock, rowLock, versionColumn } from '../strategies/in-postgres.ts'
import { openLock as inturnLock } from '../strategies/inturn-locks.ts'
import { lockAroundCommit } from '../strategies/lock-around-commit.ts'
import { openLock as spinLock } from '../strategies/spin-lock.ts'
import { directly, type OpenLiker, throughQueue } from './likers.ts'

export const entrants = {
  'No lock': directly(noLock),
  'In-process mutex': directly(inProcessMutex),
  'Redis lock, released before the commit': directly(lockInsideTransaction),
  'Redis lock, fixed lease of 50 ms': directly(shortLease(50)),
  'Postgres advisory lock': directly(advisoryLock),
  'SELECT … FOR UPDATE': directly(rowLock),
  'Optimistic version column': directly(versionColumn),
  'Redis spin lock': directly(lockAroundCommit(spinLock)),
  "inturn's lock, around the commit": directly(lockAroundCommit(inturnLock)),
  "inturn's queue": throughQueue,
} satisfies Record<string, OpenLiker>

export type EntrantName = keyof typeof entrants
