import { currentScope } from '@inturn/core'

// A handler may leave a promise or a timer running. If that fails later, Node would end the
// process. This file catches such errors and passes them to the job that caused them.

/** Thrown when a handler uses its context after its job has ended. */
export class JobEndedError extends Error {
  override readonly name = 'JobEndedError'
}

/**
 * Installs process listeners that pass a handler's unhandled rejections and uncaught JobEndedErrors
 * to its job. Any other error still ends the process. The listeners are never removed, because a
 * handler's leftover work can outlive the worker.
 */
export function catchStrayErrors(): void {
  if (process.listeners('unhandledRejection').includes(onUnhandledRejection)) return
  process.on('unhandledRejection', onUnhandledRejection)
  process.on('uncaughtException', onUncaughtException)
}

function onUnhandledRejection(error: unknown): void {
  const scope = currentScope()
  if (scope) scope.onUnhandled(error)
  else if (process.listenerCount('unhandledRejection') === 1) throw error
}

function onUncaughtException(error: unknown): void {
  if (error instanceof JobEndedError) {
    currentScope()?.onUnhandled(error)
    return
  }
  if (process.listenerCount('uncaughtException') > 1) return
  // Without a listener, Node reports the error and exits in its usual way.
  process.off('uncaughtException', onUncaughtException)
  process.nextTick(() => {
    throw error
  })
}
