import type { Redis } from 'ioredis'
import { type Fault, missed } from './fault.ts'

export const storeFaults: Record<string, Fault> = {
  'redis-flushed': { target: 'redis', strike: ({ rig }) => rig.redis.primary().admin.flushall() },

  // It comes back empty, or with the stale snapshot of its last sync.
  'redis-restarted': {
    target: 'redis',
    async strike({ rig, heads, hold }) {
      const node = rig.redis.primary()
      await (heads ? node.current.kill() : node.current.stop())
      await hold()
      await node.startAgain()
    },
  },

  'redis-frozen': {
    target: 'redis',
    async strike({ rig, hold }) {
      const { pid } = rig.redis.primary().current
      process.kill(pid, 'SIGSTOP')
      await hold()
      process.kill(pid, 'SIGCONT')
    },
  },

  // Either it refuses writes, or it first evicts what has an expiry, leases included.
  'redis-at-maxmemory': {
    target: 'redis',
    async strike({ rig, heads, hold }) {
      const { admin } = rig.redis.primary()
      const before = await refusedWrites(admin)
      await admin.config('SET', 'maxmemory-policy', heads ? 'noeviction' : 'volatile-random')
      await admin.config('SET', 'maxmemory', 1)
      await hold()
      await admin.config('SET', 'maxmemory', 0)
      await admin.config('SET', 'maxmemory-policy', 'noeviction')
      if ((await refusedWrites(admin)) === before) return missed
    },
  },

  'redis-failed-over': { target: 'redis', strike: ({ rig }) => rig.redis.failOver() },

  'redis-two-primaries': {
    target: 'redis',
    async strike({ rig, hold }) {
      const demote = await rig.redis.split()
      // Processes that reconnect find the new primary, while the others stay with the old.
      for (const link of rig.members[rig.members.length - 1].links.redis) link.cut()
      await hold()
      await demote()
    },
  },

  'postgres-restarted': {
    target: 'postgres',
    async strike({ rig, hold }) {
      await rig.postgres.current.stop()
      await hold()
      await rig.postgres.startAgain()
    },
  },

  // SIGQUIT ends every backend where it stands. After SIGKILL they run on until they notice.
  'postgres-crashed': {
    target: 'postgres',
    async strike({ rig, heads }) {
      const { pid, exited } = rig.postgres.current
      process.kill(pid, heads ? 'SIGKILL' : 'SIGQUIT')
      await exited
      await rig.postgres.startAgain()
    },
  },

  'postgres-backends-ended': {
    target: 'postgres',
    async strike({ rig, heads }) {
      const ended = await rig.sql`
        select pg_terminate_backend(pid) from pg_stat_activity
        where backend_type = 'client backend' and pid <> pg_backend_pid()
          and (${heads} or xact_start is not null)`
      if (ended.length === 0) return missed
    },
  },
}

async function refusedWrites(admin: Redis): Promise<string | undefined> {
  return (await admin.info('errorstats')).match(/errorstat_OOM:count=(\d+)/)?.[1]
}
