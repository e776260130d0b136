import type { Slot, Slots } from '../turns/slots.ts'

/** Further lines are left to the sweeper, until there is room. */
const maxLines = 10_000

/**
 * Lines that wait for one of this worker's effect slots, in order of coming. They hold no lease, so
 * any other worker may take them meanwhile, and no turn, so other work does not queue behind them.
 */
export class EffectQueue {
  readonly #slots: Slots
  readonly #start: (line: string, slot: Slot) => void
  readonly #lines = new Set<string>()

  constructor(slots: Slots, start: (line: string, slot: Slot) => void) {
    this.#slots = slots
    this.#start = start
  }

  add(line: string): void {
    const isIdle = this.#lines.size === 0
    if (this.#lines.size < maxLines) this.#lines.add(line)
    if (isIdle) void this.#serve()
  }

  async #serve(): Promise<void> {
    for (const line of this.#lines) {
      const slot = await this.#slots.take('effect')
      this.#lines.delete(line)
      if (slot) this.#start(line, slot)
    }
  }
}
