import { setTimeout as sleep } from 'node:timers/promises'
import type { Heard, Watcher } from './history.ts'
import type { Random } from './random.ts'
import { type Follow, transports } from './transports.ts'
import { lastLabelOn, openingAccounts } from './workload.ts'

/** Many times the longest pause between tries. What has not come by then is lost. */
const catchUpTimeoutMs = 30_000

/** In a run with a short retention: the events that were pruned, from the suite's own copy. */
export interface Archive {
  retentionMs: number
  eventsAfter(key: string, after: number): Promise<Heard[]>
}

/** Follow every account from its first event, once on each transport, and record all they get. */
export class Watchers {
  readonly records: Watcher[] = []
  /** How often one was told that its next event was gone. */
  overtaken = 0
  readonly #urls: () => string[]
  readonly #abandoned: AbortSignal
  readonly #timeUp = new AbortController()
  #isFinishing = false

  constructor(urls: () => string[], abandoned: AbortSignal) {
    this.#urls = urls
    this.#abandoned = abandoned
  }

  /** Resolves once each has heard its account's last job, or has had its time after `finish`. */
  async run(random: Random, archive?: Archive): Promise<void> {
    await Promise.all(
      openingAccounts.flatMap(({ id: account }, index) =>
        Object.entries(transports).map(([transport, follow], turn) => {
          const record = { name: `${transport}-${account}`, account, connections: 0, heard: [] }
          this.records.push(record)
          return this.#watch(record, follow, (index + turn) % 2 === 0, random.fork(), archive)
        }),
      ),
    )
  }

  finish(retentionMs = 0): void {
    this.#isFinishing = true
    setTimeout(() => this.#timeUp.abort(), catchUpTimeoutMs + 2 * retentionMs).unref()
  }

  /** One that is restless leaves now and then, and so crosses from stored events to live ones. */
  async #watch(
    record: Watcher,
    follow: Follow,
    isRestless: boolean,
    random: Random,
    archive?: Archive,
  ) {
    const { account, heard } = record
    const key = `account:${account}`
    const isLast = ({ type, data }: Heard) =>
      type === 'moved' && data.label === lastLabelOn(account)
    const signal = AbortSignal.any([this.#abandoned, this.#timeUp.signal])
    const routes = random.fork()
    const chooseApi = () => {
      const urls = this.#urls()
      if (urls.length > 0) record.connections++
      return urls.length > 0 ? routes.pick(urls) : undefined
    }
    while (!signal.aborted) {
      const oversleeps = isRestless && random.percent(20) && !this.#isFinishing
      // It then finds its next events pruned.
      if (archive && oversleeps) await sleep(2 * archive.retentionMs)
      const leaveAt = heard.length + (isRestless ? random.between(20, 100) : Infinity)
      const after = heard.at(-1)?.id ?? 0
      try {
        for await (const event of follow({ key, after, chooseApi, signal })) {
          heard.push(event)
          if (isLast(event)) return
          if (heard.length === leaveAt) break
        }
      } catch (error) {
        if (!archive || (error as { code?: string }).code !== 'events_pruned') throw error
        const missed = await archive.eventsAfter(key, heard.at(-1)?.id ?? 0)
        if (missed.length === 0) throw error
        this.overtaken++
        heard.push(...missed)
        if (missed.some(isLast)) return
        continue
      }
      await sleep(random.between(0, 500))
    }
  }
}
