import type { StoreOptions } from '#core'
import { startWorker } from '../../worker/src/internal.ts'

export async function workOn({ stores }: { stores: StoreOptions }): Promise<AsyncDisposable> {
  return await startWorker(stores)
}
