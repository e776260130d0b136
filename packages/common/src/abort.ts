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
