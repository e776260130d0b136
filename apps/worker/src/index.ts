export type { Health } from '@inturn/core'
export { startWorker, type Worker, type WorkerOptions } from './start-worker.ts'
