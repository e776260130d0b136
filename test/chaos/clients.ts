import { setTimeout as sleep } from 'node:timers/promises'
import { atOnce, fromClients } from '@inturn/test-support/crowd'
import type { Operation, Told } from './history.ts'
import type { Random } from './random.ts'
import type { Outside } from './rig/outside.ts'
import { retryLabelOf } from './rig/records.ts'
import type { Sender } from './sender.ts'
import {
  lastLabelOn,
  openingAccounts,
  operationOf,
  type Plan,
  pennyFor,
  planBurst,
  planJob,
} from './workload.ts'

const clientCount = 6
/** A client sends on once a job is accepted. Those still in line are what tests the order. */
const openJobsPerClient = 6
const burstEveryMs = 5_000

/** Clients that carry out the workload's plans. After a 429 they drop the job. */
export class Clients {
  readonly #sender: Sender
  readonly #outside: Outside

  constructor(sender: Sender, outside: Outside) {
    this.#sender = sender
    this.#outside = outside
  }

  /** Resolves after `finishing`, once every job that they know of has ended. Rejects if one is stuck. */
  async run(random: Random, finishing: AbortSignal): Promise<void> {
    await Promise.all([
      atOnce(clientCount, (index) => this.#runClient(`c${index}`, random.fork(), finishing)),
      this.#sendBursts(random.fork(), finishing),
    ])
  }

  async sendLastJobs(): Promise<void> {
    await Promise.all(
      openingAccounts.map(async ({ id }) => {
        const operation = pennyFor(id, lastLabelOn(id))
        await this.#sender.follow(operation, await this.#sender.submit(operation))
      }),
    )
  }

  /** Asks for every job once more, to see whether its final status has held. */
  async readAgain(): Promise<void> {
    const { operations } = this.#sender
    await fromClients(16, operations.length, async (index) => {
      const operation = operations[index]
      const id = operation.requests.find(({ job }) => job)?.job?.id
      if (id) await this.#sender.read(operation, id)
    })
  }

  async #runClient(name: string, random: Random, finishing: AbortSignal): Promise<void> {
    const open = new Set<Promise<void>>()
    for (let count = 0; !finishing.aborted; count++) {
      const plan = planJob(`${name}-${count}`, random)
      await sleep(plan.thinkMs)
      const job = await this.#submit(plan)
      if (!job) continue
      const following = this.#follow(plan, job).then(() => void open.delete(following))
      // A failure stays in the set, where the next wait finds it.
      following.catch(() => {})
      open.add(following)
      await Promise.race(open.size < openJobsPerClient ? [...open, undefined] : open)
    }
    await Promise.all(open)
  }

  async #sendBursts(random: Random, finishing: AbortSignal): Promise<void> {
    for (let count = 0; !finishing.aborted; count++) {
      await Promise.all(
        planBurst(`b${count}`, random).map(async (plan) => {
          const job = await this.#submit(plan)
          if (job) await this.#follow(plan, job)
        }),
      )
      await sleep(burstEveryMs, null, { signal: finishing }).catch(() => {})
    }
  }

  async #submit({ operation, sequel, rollsBack }: Plan): Promise<Told | undefined> {
    const sender = this.#sender
    if (operation.origin === 'transaction') {
      const { mutation, input, delayMs } = operation
      const body = { mutation, input, delayMs, rollsBack }
      sender.add(operation)
      // Only once: if the answer is lost, the receipt tells what happened.
      const send = () => sender.send('POST', '/transactions', {}, body)
      return (await sender.once(operation, 'transaction', send)).job
    }
    const [job, twin] = await Promise.all([
      sender.submit(operation),
      sequel === 'twin' ? sender.post(operation, 'repeat') : undefined,
    ])
    return job ?? twin
  }

  async #follow({ operation, sequel, cancel }: Plan, accepted: Told): Promise<void> {
    const sender = this.#sender
    const [job] = await Promise.all([
      sender.follow(operation, accepted),
      cancel &&
        sleep(cancel.afterMs).then(() => sender.cancel(operation, accepted.id, cancel.purpose)),
    ])
    if (sequel === 'late repeat') await sender.post(operation, 'repeat')
    if (sequel === 'conflict') await sender.post(operation, 'conflict')
    if (job?.status === 'failed' && operation.input.broken) await this.#retry(operation, job)
  }

  /** As an operator who clicks twice, and once more when it is all over. */
  async #retry({ mutation, input }: Operation, failed: Told): Promise<void> {
    const sender = this.#sender
    const mended = { ...input, label: retryLabelOf(input.label), broken: false }
    const operation = operationOf({ mutation, input: mended, origin: 'retry', retryOf: failed.id })
    const ask = () =>
      sender.insist(operation, 'retry', () => sender.send('POST', `/admin/jobs/${failed.id}/retry`))
    this.#outside.mend(input.label, mended.label)
    sender.add(operation)
    const [job, twin] = await Promise.all([ask(), ask()])
    await sender.follow(operation, job ?? twin)
    await ask()
  }
}
