import { randomUUID } from 'node:crypto'
import { appendFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { FaultyProxy } from '@inturn/test-support/proxy'
import { type Env, type Exit, type Service, startService } from '@inturn/test-support/service'
import type { Order } from '../app/orders.ts'

export const appModule = 'test/chaos/app/app.ts'

export type Role = 'api' | 'worker'

export interface MemberOptions {
  name: string
  role: Role
  /** Asked at each start. */
  env(): Env
  folder: string
  /** Its own ways to each store, so that it can be cut off alone. */
  links: { postgres: FaultyProxy[]; redis: FaultyProxy[] }
  onDeath(error: Error): void
}

/** A place in the fleet, held by one process after another. */
export class Member {
  readonly name: string
  readonly role: Role
  readonly links: MemberOptions['links']
  /** While it listens. A worker serves only its status. */
  url: string | undefined
  readonly #options: MemberOptions
  readonly #ordersFile: string
  #service!: Service
  #isMeantToEnd = false

  constructor(options: MemberOptions) {
    this.name = options.name
    this.role = options.role
    this.links = options.links
    this.#options = options
    this.#ordersFile = join(options.folder, `${options.name}.order`)
  }

  async startIfEnded(): Promise<void> {
    if (this.#service?.isRunning()) return
    const { name, role, env, folder, onDeath } = this.#options
    const service = startService(
      [role, appModule],
      { ...env(), CHAOS_ORDERS: this.#ordersFile },
      (line) => appendFileSync(join(folder, `${name}.log`), `${JSON.stringify(line)}\n`),
    )
    this.#service = service
    this.#isMeantToEnd = false
    void service.exited.then(({ code, signal }) => {
      this.url = undefined
      if (!this.#isMeantToEnd) onDeath(new Error(`${name} died unasked, with ${signal ?? code}.`))
    })
    const line = await service.waitForLog(role === 'api' ? 'listening' : 'ready')
    this.url = String(line.url)
  }

  signal(name: 'SIGSTOP' | 'SIGCONT'): void {
    this.#service.signal(name)
  }

  async end(signal: 'SIGKILL' | 'SIGTERM'): Promise<Exit | undefined> {
    this.#isMeantToEnd = true
    this.#service?.signal(signal)
    return this.#service?.exited
  }

  /** Gives the process's own `Date.now()` once it has obeyed. */
  async order(order: Omit<Order, 'id'>): Promise<number> {
    const id = randomUUID()
    writeFileSync(this.#ordersFile, JSON.stringify({ id, ...order }))
    this.#service.signal('SIGUSR2')
    return Number((await this.#service.waitForLog({ orderId: id })).now)
  }
}
