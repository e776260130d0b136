const listenersOf = new WeakMap<AbortSignal, Set<() => void>>()

/**
 * Returns a function that stops listening. One signal may end thousands of waits, and Node 20 warns
 * of a leak from its eleventh listener, so they share one.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => {}
  const listeners = listenersOf.get(signal) ?? new Set()
  if (!listenersOf.has(signal)) {
    listenersOf.set(signal, listeners)
    signal.addEventListener('abort', callListeners)
  }
  listeners.add(listener)
  return () => {
    if (!listeners.delete(listener) || listeners.size > 0) return
    listenersOf.delete(signal)
    signal.removeEventListener('abort', callListeners)
  }
}

function callListeners(this: AbortSignal): void {
  for (const listener of listenersOf.get(this) ?? []) listener()
}

/** A timer with a longer delay than this fires at once. */
const maxTimerMs = 2 ** 31 - 1

/**
 * Settles as `work` does, unless the signal aborts first, in which case it rejects with the
 * signal's reason. It leaves no listener behind.
 */
export async function unlessAborted<Value>(
  work: Value | Promise<Value>,
  signal: AbortSignal | undefined,
): Promise<Value> {
  let abort = (): void => {}
  const aborted = new Promise<never>((_, reject) => {
    abort = () => reject(signal?.reason)
  })
  if (signal?.aborted) abort()
  const stopListening = onAbort(signal, abort)
  try {
    return await Promise.race([aborted, work])
  } finally {
    stopListening()
  }
}

export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined
  const passed = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.min(ms, maxTimerMs))
  })
  await unlessAborted(passed, signal).finally(() => clearTimeout(timer))
}
