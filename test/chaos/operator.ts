import { setTimeout as sleep } from 'node:timers/promises'
import { atOnce } from '@inturn/test-support/crowd'
import { staticSchedule } from './audit/model.ts'
import type { Pause } from './history.ts'
import type { Random } from './random.ts'
import { findUnfinished } from './rig/records.ts'
import { maxBacklog, type Rig } from './rig/rig.ts'
import { type Sender, stuckAfterMs } from './sender.ts'
import { drawAccount, pausingJob, planJobOn } from './workload.ts'

/** Far longer than faults can hold up a request that its sender has given up. */
const strayRequestMs = 15_000
const lookEveryMs = 100
/** A group commit, a plain mutation and a resource's mutation. */
const pausedMutations = ['deposit', 'transfer', 'credit']

interface PausedKey {
  key: string
  paused: { jobId: string | null }
}

/** Pauses keys, one pause at a time, sends jobs to wait behind the pause, and lifts it. */
export class Operator {
  /** The static schedule was not paused before this time, in milliseconds since 1970. */
  tickedUntil = 0
  readonly #sender: Sender
  readonly #rig: Rig
  readonly #pauses: Pause[]
  readonly #random: Random
  /** By key: when a resume last went unanswered. It may yet arrive, and lift a later pause. */
  readonly #doubts = new Map<string, number>()
  readonly #following: Promise<unknown>[] = []

  constructor(sender: Sender, rig: Rig, pauses: Pause[], random: Random) {
    this.#sender = sender
    this.#rig = rig
    this.#pauses = pauses
    this.#random = random
  }

  /** Resolves after `finishing` and `others`, once no job is pending and none is still to come. */
  async run(finishing: AbortSignal, others: Promise<unknown>): Promise<void> {
    for (let count = 0; !finishing.aborted; count++) {
      const random = this.#random.fork()
      await sleep(random.between(300, 1_500))
      await this.#liftStrayPauses()
      if (count % 2 === 0) await this.#pauseByHand(`p${count}`, random, count % 8 === 0)
      else await this.#pauseByFailure(`p${count}`, random)
      await this.#endBackoffs()
      if (count % 4 === 1) await this.#pauseMutation(random.pick(pausedMutations))
    }
    const stopping = this.#stopStaticSchedule()
    const allEnded = Promise.all([others, stopping, ...this.#following]).then(() => true)
    while (!(await Promise.race([allEnded, sleep(500)]))) await this.#liftStrayPauses()
    let unfinished: string[] = []
    await this.#lookUntil('no job was pending or still to come', async () => {
      await this.#liftStrayPauses()
      unfinished = await findUnfinished(this.#rig.sql)
      if (unfinished.length > 0) return false
      return (await this.#ask('GET', '/jobs?status=pending')).jobs.length === 0
    }).catch((cause) => {
      throw new Error(`The run did not come to rest: ${unfinished.join(', ')}.`, { cause })
    })
  }

  /** Lets it catch up first. The schedules of handlers remove themselves. */
  async #stopStaticSchedule(): Promise<void> {
    const path = `/schedules/${staticSchedule}`
    this.tickedUntil = Date.now()
    await this.#lookUntil(
      'the static schedule had caught up',
      async () => Date.parse((await this.#ask('GET', path)).nextDueAt) > this.tickedUntil,
    )
    await this.#ask('POST', `${path}/pause`)
  }

  async #pauseByHand(label: string, random: Random, floods: boolean): Promise<void> {
    const account = drawAccount(random)
    await this.#ask('POST', `/keys/account:${account}/pause`)
    await this.#hold({ accounts: [account], by: 'operator' }, label, random, floods)
    await this.#resume(`account:${account}`)
  }

  async #pauseByFailure(label: string, random: Random): Promise<void> {
    const operation = pausingJob(label, random)
    const { accounts } = operation.input
    const job = await this.#sender.submit(operation)
    if (!job) return this.#rig.outside.mend(label, label)
    await this.#lookUntil(`${label} paused its keys`, () => this.#liftStrayPauses(job.id))
    await this.#hold({ accounts, by: 'failure' }, label, random, false)
    if (random.percent(30)) await this.#sender.cancel(operation, job.id, 'operator cancel')
    else {
      this.#rig.outside.mend(label, label)
      await this.#resume(`account:${random.pick(accounts)}`)
    }
    this.#keep(this.#sender.follow(operation, job))
  }

  /** The workload's own jobs wait behind this pause, and must keep their order. */
  async #pauseMutation(name: string): Promise<void> {
    await this.#ask('POST', `/mutations/${name}/pause`)
    await this.#ask('POST', `/mutations/${name}/resume`)
  }

  /** Delayed jobs are left alone, because the auditor holds them to their delays. Any answer will do. */
  async #endBackoffs(): Promise<void> {
    const { jobs } = await this.#ask('GET', '/jobs?status=pending')
    for (const { id, nextAttemptAt } of jobs.filter((job) => job.nextAttemptAt).slice(0, 3)) {
      await this.#sender
        .send('POST', `/admin/jobs/${id}/run?until=${nextAttemptAt}`)
        .catch(() => {})
    }
  }

  /** A flood goes past the backlog limit. */
  async #hold(
    pause: Pick<Pause, 'accounts' | 'by'>,
    name: string,
    random: Random,
    floods: boolean,
  ) {
    const since = performance.now()
    const send = async (index: number) => {
      const { operation } = planJobOn(random.pick(pause.accounts), `${name}-${index}`, random)
      this.#keep(this.#sender.follow(operation, await this.#sender.submit(operation)))
    }
    for (let index = 0; index < 3; index++) await send(index)
    if (floods) await atOnce(maxBacklog, (index) => send(3 + index))
    await sleep(random.between(100, 300))
    const isInDoubt = (account: string) =>
      since < (this.#doubts.get(`account:${account}`) ?? -Infinity) + strayRequestMs
    if (!pause.accounts.some(isInDoubt)) {
      this.#pauses.push({ ...pause, since, until: performance.now() })
    }
  }

  /** A request to pause may arrive after its resume. True if this job has paused a key. */
  async #liftStrayPauses(awaitedId?: string): Promise<boolean> {
    const { keys }: { keys: PausedKey[] } = await this.#ask('GET', '/keys?by=paused')
    const strays = keys.filter(({ paused }) => paused.jobId !== awaitedId)
    for (const { key } of strays) await this.#resume(key)
    for (const { mutation } of await this.#rig
      .sql`select mutation from inturn.mutation_pauses`.catch(() => [])) {
      await this.#ask('POST', `/mutations/${mutation}/resume`)
    }
    return keys.length > strays.length
  }

  #resume(key: string) {
    return this.#ask('POST', `/keys/${key}/resume`, () => this.#doubts.set(key, performance.now()))
  }

  async #ask(method: string, path: string, onDoubt = (): unknown => undefined) {
    return await this.#lookUntil(`${method} ${path} was answered`, async () => {
      const reply = await this.#sender.send(method, `/admin${path}`).catch(() => undefined)
      if (reply?.status === 200) return reply.body
      if (reply && reply.status !== 503) {
        throw new Error(`${method} ${path} gave ${reply.status} ${JSON.stringify(reply.body)}.`)
      }
      onDoubt()
    })
  }

  async #lookUntil<Found>(what: string, look: () => Promise<Found>): Promise<Found> {
    for (const giveUpAt = performance.now() + stuckAfterMs; performance.now() < giveUpAt; ) {
      const found = await look()
      if (found) return found
      await sleep(lookEveryMs)
    }
    throw new Error(`The operator waited in vain until ${what}.`)
  }

  #keep(following: Promise<unknown>): void {
    // A failure is met again at the end of `run`.
    following.catch(() => {})
    this.#following.push(following)
  }
}
