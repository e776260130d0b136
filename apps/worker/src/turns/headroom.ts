import { performance } from 'node:perf_hooks'
import type { Slots } from './slots.ts'

const sampleEveryMs = 25
const maxUtilization = 0.5

/**
 * A free slot is of no use to a cold key if hot ones keep the event loop full: each of its round trips
 * would queue behind theirs. So the back lane narrows while the loop is busy, and widens while its
 * keys merely wait. Returns a function that stops.
 */
export function keepHeadroom(slots: Slots): () => void {
  let last = performance.eventLoopUtilization()
  const timer = setInterval(() => {
    const now = performance.eventLoopUtilization()
    const { utilization } = performance.eventLoopUtilization(now, last)
    last = now
    slots.narrowBackLane((width) =>
      utilization > maxUtilization ? Math.floor(width / 2) : width + 1,
    )
  }, sampleEveryMs).unref()
  return () => clearInterval(timer)
}
