import { setTimeout as sleep } from 'node:timers/promises'
import { atOnce } from '@inturn/test-support/crowd'
import type { Pause } from './history.ts'
import type { Random } from './random.ts'
import type { Outside } from './rig/outside.ts'
import { maxBacklog } from './rig/rig.ts'
import { type Sender, stuckAfterMs } from './sender.ts'
import { drawAccount, pausingJob, planJobOn } from './workload.ts'

/** Far longer than faults can hold up a request that its sender has given up. */
const strayRequestMs = 15_000
const lookEveryMs = 100

interface PausedKey {
  key: string
  paused: { jobId: string | null }
}

/** Pauses keys, one pause at a time, sends jobs to wait behind the pause, and lifts it. */
export class Operator {
  readonly #sender: Sender
  readonly #outside: Outside
  readonly #pauses: Pause[]
  readonly #random: Random
  /** By key: when a resume last went unanswered. It may yet arrive, and lift a later pause. */
  readonly #doubts = new Map<string, number>()
  readonly #following: Promise<unknown>[] = []

  constructor(sender: Sender, outside: Outside, pauses: Pause[], random: Random) {
    this.#sender = sender
    this.#outside = outside
    this.#pauses = pauses
    this.#random = random
  }

  /** Resolves after `finishing` and `others`, once no job is pending, be it a follow-up or in doubt. */
  async run(finishing: AbortSignal, others: Promise<unknown>): Promise<void> {
    for (let count = 0; !finishing.aborted; count++) {
      const random = this.#random.fork()
      await sleep(random.between(300, 1_500))
      await this.#liftStrayPauses()
      if (count % 2 === 0) await this.#pauseByHand(`p${count}`, random, count % 8 === 0)
      else await this.#pauseByFailure(`p${count}`, random)
    }
    const allEnded = Promise.all([others, ...this.#following]).then(() => true)
    while (!(await Promise.race([allEnded, sleep(500)]))) await this.#liftStrayPauses()
    await this.#lookUntil('no job was pending', async () => {
      await this.#liftStrayPauses()
      return (await this.#ask('GET', '/jobs?status=pending')).jobs.length === 0
    })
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
    if (!job) return this.#outside.mend(label, label)
    await this.#lookUntil(`${label} paused its keys`, () => this.#liftStrayPauses(job.id))
    await this.#hold({ accounts, by: 'failure' }, label, random, false)
    if (random.percent(30)) await this.#sender.cancel(operation, job.id, 'operator cancel')
    else {
      this.#outside.mend(label, label)
      await this.#resume(`account:${random.pick(accounts)}`)
    }
    this.#keep(this.#sender.follow(operation, job))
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
