interface Listening {
  readonly listeners: Set<() => void>
  readonly tellAll: () => void
}

const bySignal = new WeakMap<AbortSignal, Listening>()

/** Returns how to stop listening. All share one real listener, since Node 20 warns above ten. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const { listeners, tellAll } = bySignal.get(signal) ?? listenTo(signal)
  listeners.add(listener)
  return () => {
    if (!listeners.delete(listener) || listeners.size > 0) return
    signal.removeEventListener('abort', tellAll)
    bySignal.delete(signal)
  }
}

function listenTo(signal: AbortSignal): Listening {
  const listeners = new Set<() => void>()
  const tellAll = () => {
    for (const listener of listeners) listener()
  }
  signal.addEventListener('abort', tellAll)
  bySignal.set(signal, { listeners, tellAll })
  return { listeners, tellAll }
}
