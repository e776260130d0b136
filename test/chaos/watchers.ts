import { setTimeout as sleep } from 'node:timers/promises'
import type { Watcher } from './history.ts'
import type { Random } from './random.ts'
import { type Follow, transports } from './transports.ts'
import { lastLabelOn, openingAccounts } from './workload.ts'

/** Many times the longest pause between tries. What has not come by then is lost. */
const catchUpTimeoutMs = 30_000

/** Follow every account from its first event, once on each transport, and record all they get. */
export class Watchers {
  readonly records: Watcher[] = []
  readonly #urls: () => string[]
  readonly #abandoned: AbortSignal
  readonly #timeUp = new AbortController()

  constructor(urls: () => string[], abandoned: AbortSignal) {
    this.#urls = urls
    this.#abandoned = abandoned
  }

  /** Resolves once each has heard its account's last job, or has had its time after `finish`. */
  async run(random: Random): Promise<void> {
    await Promise.all(
      openingAccounts.flatMap(({ id: account }, index) =>
        Object.entries(transports).map(([transport, follow], turn) => {
          const record = { name: `${transport}-${account}`, account, connections: 0, heard: [] }
          this.records.push(record)
          return this.#watch(record, follow, (index + turn) % 2 === 0, random.fork())
        }),
      ),
    )
  }

  finish(): void {
    setTimeout(() => this.#timeUp.abort(), catchUpTimeoutMs).unref()
  }

  /** One that is restless leaves now and then, and so crosses from stored events to live ones. */
  async #watch(record: Watcher, follow: Follow, isRestless: boolean, random: Random) {
    const { account, heard } = record
    const signal = AbortSignal.any([this.#abandoned, this.#timeUp.signal])
    const routes = random.fork()
    const chooseApi = () => {
      const urls = this.#urls()
      if (urls.length > 0) record.connections++
      return urls.length > 0 ? routes.pick(urls) : undefined
    }
    while (!signal.aborted) {
      const leaveAt = heard.length + (isRestless ? random.between(20, 100) : Infinity)
      const after = heard.at(-1)?.id ?? 0
      for await (const event of follow({ key: `account:${account}`, after, chooseApi, signal })) {
        heard.push(event)
        if (event.type === 'moved' && event.data.label === lastLabelOn(account)) return
        if (heard.length === leaveAt) break
      }
      await sleep(random.between(0, 500))
    }
  }
}
