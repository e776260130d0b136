// Prisma collects the lookups and the `$transaction([…])` calls of one tick, merges those that it
// can, and sends them all from the async context of whoever came first. It has no option against
// that, so this file gives each job a collector of its own.

import { isHoldingConnection } from '@inturn/core'
import { currentTransaction } from './clients.ts'
import { joinedPool, sourceKey } from './join-jobs.ts'
import type { SourcePool } from './source-pool.ts'

interface DataLoader {
  options: unknown
  request(request: unknown): Promise<unknown>
}

/** The private parts of a PrismaClient that are used here. */
interface Internals {
  _requestHandler?: { dataloader?: DataLoader }
  _engineConfig?: { adapter?: { externalPool?: { [sourceKey]?: SourcePool } | null } }
}

/**
 * Makes a new PrismaClient keep each job's queries apart from all others, and returns it. Its
 * adapter must be a `PrismaPg` on a pool from `joinJobs`.
 */
export function joinPrisma<Client extends { $connect(): unknown }>(client: Client): Client {
  const { _requestHandler: handler, _engineConfig: config } = Object(client) as Internals
  const shared = handler?.dataloader
  if (typeof shared?.request !== 'function' || !shared.options || !config) {
    throw new TypeError('joinPrisma takes a PrismaClient of Prisma 7.')
  }
  const source = config.adapter?.externalPool?.[sourceKey]
  if (!config.adapter || !source) {
    throw new TypeError(
      'joinPrisma needs a client whose adapter is new PrismaPg(pool), with a pool from joinJobs. If it has one, `npm ls pg` probably shows two copies, and Prisma ignores a pool from the other. Run `npm install pg@latest` and `npm dedupe`.',
    )
  }
  config.adapter.externalPool = joinedPool(source, () => {}) as object

  const Loader = shared.constructor as new (options: unknown) => DataLoader
  const loaders = new WeakMap<object, DataLoader>()
  const requestOutside = shared.request.bind(shared)
  // These lookups use spare connections, so they must not be sent with those that wait for the pool.
  const spare = new Loader(shared.options)
  shared.request = (request) => {
    const transaction = currentTransaction()
    if (!transaction)
      return isHoldingConnection() ? spare.request(request) : requestOutside(request)
    const loader = loaders.get(transaction) ?? new Loader(shared.options)
    loaders.set(transaction, loader)
    return loader.request(request)
  }
  return client
}
