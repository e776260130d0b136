import type { ConnectOptions } from '#core'
import { startWorker } from '../../worker/src/internal.ts'

export async function workOn({ stores }: { stores: ConnectOptions }): Promise<AsyncDisposable> {
  return await startWorker(stores)
}
