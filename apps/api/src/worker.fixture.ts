import type { StoreOptions } from '@inturn/core'
import { startWorker } from '@inturn/worker'

export async function workOn({ stores }: { stores: StoreOptions }): Promise<AsyncDisposable> {
  return await startWorker(stores)
}
