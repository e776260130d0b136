import { currentScope } from '@inturn/core'

// A handler may leave a promise or a timer behind. If that fails, Node would end the process.

/** A handler has used its context after its job ended. */
export class JobEndedError extends Error {
  override readonly name = 'JobEndedError'
}

/**
 * Passes to its job a rejection that a handler left unhandled, and a JobEndedError that nothing caught.
 * Any other error still ends the process. The listeners stay, since such work can outlive its worker.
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
