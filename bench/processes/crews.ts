import type { ContenderName } from '../contenders/catalog.ts'
import type { ContenderMethods } from './contender-process.ts'
import { type Remote, startRemote } from './remote.ts'
import type { Runtime } from './runtime.ts'

export type Member = Remote<ContenderMethods>

export interface Crew {
  client: Member
  workers: Member[]
  /** One of them has only just started, and its code is not compiled yet. */
  isFresh: boolean
}

const entry = new URL('./contender-process.ts', import.meta.url)

/** Each contender's processes. They last the whole run, so that V8 warms up once. */
export class Crews {
  readonly #runtime: Runtime
  readonly #members = new Map<string, Member[]>()

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  async of(name: ContenderName, workerCount: number): Promise<Crew> {
    const members = this.#members.get(name) ?? []
    this.#members.set(name, members)
    const missing = Math.max(0, 1 + workerCount - members.length)
    const start = async () => members.push(await startRemote(this.#runtime, entry, [name]))
    await Promise.all(Array.from({ length: missing }, start))
    const [client, ...workers] = members.slice(0, 1 + workerCount)
    return { client: client as Member, workers, isFresh: missing > 0 }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([...this.#members.values()].flat().map((member) => member.stop()))
  }
}
