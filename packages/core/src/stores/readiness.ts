import {
  describeError,
  dryRunJob,
  isDiskFull,
  isUnreachable,
  type Pool,
  serverError,
} from '@inturn/db'
import type { RedisLink } from '@inturn/locks'
import type { Logger } from '../telemetry/log.ts'
import type { OutageLog } from './outage-log.ts'
import { RedisCheck } from './redis-check.ts'

/** A store is true if it answers, and allows all that a job needs. */
export interface Health {
  postgres: boolean
  redis: boolean
  /** What is wrong with the stores that answer but would not let a job run. Absent if nothing is. */
  problems?: string[]
}

interface ReadinessParts {
  pool: Pool
  link: RedisLink
  namespace: string | undefined
  logger: Logger
  postgresOutage: OutageLog
}

export interface Finding {
  works: boolean
  /** It is set if the store answers, but would not let a job run. */
  problem?: string
  /** The problem will last until someone changes a setting. */
  isMisconfigured?: boolean
}

export function healthOf(postgres: Finding, redis: Finding): Health {
  const problems = [postgres.problem, redis.problem].filter((it) => it !== undefined)
  return { postgres: postgres.works, redis: redis.works, ...(problems.length > 0 && { problems }) }
}

/** A small write may still fit into a page on a disk that has just refused a real one. */
const diskFullForMs = 5_000
const diskIsFull = "Postgres's disk is full."

/** Tries what a job would do on both stores, and logs each problem once. */
export class ReadinessCheck {
  readonly #parts: ReadinessParts
  readonly #redis: RedisCheck
  #hasReadPolicy = false

  constructor(parts: ReadinessParts) {
    this.#parts = parts
    this.#redis = new RedisCheck(parts.link, parts.namespace)
  }

  /** Calls that overlap share one check. Neither rejects. */
  readonly postgres: () => Promise<Finding> = this.#shared(() => this.#checkPostgres())
  readonly redis: () => Promise<Finding> = this.#shared(() => this.#checkRedis())

  #shared(check: () => Promise<Finding>): () => Promise<Finding> {
    let underWay: Promise<Finding> | undefined
    let logged: string | undefined
    const run = async (): Promise<Finding> => {
      const finding = await check()
      const { works, problem } = finding
      if (problem && problem !== logged) this.#parts.logger.error({ problem }, 'Jobs cannot run')
      if (works || problem) logged = problem
      underWay = undefined
      return finding
    }
    return () => {
      underWay ??= run()
      return underWay
    }
  }

  async #checkPostgres(): Promise<Finding> {
    const { pool, postgresOutage } = this.#parts
    try {
      await dryRunJob(pool)
      const isFull = isDiskFull(postgresOutage.lastError(diskFullForMs))
      return isFull ? { works: false, problem: diskIsFull } : { works: true }
    } catch (error) {
      if (isDiskFull(error)) return { works: false, problem: diskIsFull }
      const cause = serverError(error)
      // Anyone may read a problem, and the error of a failed connection names hosts and users.
      if (!cause || (isUnreachable(error) && cause.code !== '25006')) return { works: false }
      return { works: false, problem: `Postgres refuses a job: ${describeError(error)}.` }
    }
  }

  async #checkRedis(): Promise<Finding> {
    try {
      const found = await this.#redis.findProblem()
      if (!this.#hasReadPolicy) await this.#warnOfEviction()
      return found ? { works: false, ...found } : { works: true }
    } catch {
      return { works: false }
    }
  }

  async #warnOfEviction(): Promise<void> {
    this.#hasReadPolicy = true
    const policy = await this.#redis.findEvictionPolicy()
    if (!policy) return
    this.#parts.logger.warn(
      { policy },
      'Redis may evict leases and turns, which stalls keys and frees direct locks. Set maxmemory-policy to noeviction',
    )
  }
}
