import { onAbort } from './abort.ts'

/** A timer that is set for longer fires at once. */
const maxTimerMs = 2 ** 31 - 1

/** Settles as `work` does, or sooner with the signal's reason. It leaves no listener behind. */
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
