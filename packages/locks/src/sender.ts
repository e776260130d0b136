import { createHash } from 'node:crypto'
import type { EventEmitter } from 'node:events'
import type { Cluster, Redis } from 'ioredis'
import { scripts } from './scripts/index.ts'

export type Script = keyof typeof scripts
export type Argument = string | number

const digests = Object.fromEntries(
  Object.entries(scripts).map(([name, lua]) => [
    name,
    createHash('sha1').update(lua).digest('hex'),
  ]),
) as Record<Script, string>

/**
 * Puts one namespace's commands on a connection. It does not use `defineCommand`, which makes a class
 * for each script and client, and so slows every command that ioredis handles in the process.
 */
export class Sender {
  readonly #client: Redis | Cluster
  readonly #fenceKey: string
  readonly #lonePrefix: string
  /** A script goes in full at first, since one that Redis had to ask for would be overtaken. */
  readonly #sentInFull = new Set<Script>()
  #disconnects = 0

  constructor(client: Redis | Cluster, prefix: string) {
    this.#client = client
    this.#fenceKey = `${prefix}:fence`
    this.#lonePrefix = `${prefix}:lone:`
    const countDisconnects = (connection: EventEmitter) =>
      connection.on('close', () => {
        this.#disconnects++
        this.#sentInFull.clear()
      })
    // A Cluster has a connection for each node.
    countDisconnects(client).on('+node', countDisconnects)
  }

  /** After each, ioredis sends again whatever had no reply. */
  get disconnects(): number {
    return this.#disconnects
  }

  script(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    const all: (Argument | Buffer)[] = [this.#fenceKey, ...args]
    for (const key of keys) all.push(encodeKey(key))
    const sendInFull = () => {
      this.#sentInFull.add(script)
      return this.#client.eval(scripts[script], '1', ...all)
    }
    if (!this.#sentInFull.has(script)) return sendInFull()
    return this.#client.evalsha(digests[script], '1', ...all).catch((error: Error) => {
      if (error.message.startsWith('NOSCRIPT')) return sendInFull()
      throw error
    })
  }

  /** Gives 0 if a script has met the lease since its grant, or it has ended. */
  freeLone(owner: string, key: string): Promise<unknown> {
    return this.#client.hdel(this.#lonePrefix + key, owner)
  }
}

// UTF-8 turns all lone surrogates into one character. No UTF-8 text starts with the byte 0xff.
function encodeKey(key: string): string | Buffer {
  return key.isWellFormed() ? key : Buffer.concat([Buffer.of(0xff), Buffer.from(key, 'utf16le')])
}
