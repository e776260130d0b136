import type { Inturn, SubmitOptions, Ticket } from 'inturn'
import { hourMs } from './app.ts'

// Released dumps hold these jobs. Add to them if you must, but change none.
const submits = {
  committed: ['deposit', { id: 'ann', cents: 100 }],
  rejected: ['deposit', { id: 'ann', cents: -130 }],
  failed: ['fail', { id: 'bob', cents: 1 }],
  retried: ['fail', { id: 'bob', cents: 20 }],
  cancelled: ['deposit', { id: 'ann', cents: 1_000 }, { delayMs: hourMs }],
  expired: ['deposit', { id: 'ann', cents: 2_000 }, { expiresInMs: 1 }],
  tipped: ['tip', { id: 'ann', cents: 5 }],
  repeat: ['tip', { id: 'ann', cents: 5 }],
  paidOut: ['payout', { id: 'cy', cents: 7 }],
  forgotten: ['deposit', { id: 'gone', cents: 9 }, { caller: { id: 'gone', plan: 'gold' } }],
  fenced: ['deposit', { id: 'fenced', cents: 1 }],

  backingOff: ['backOff', { id: 'dee', cents: 10 }],
  behindBackoff: ['deposit', { id: 'dee', cents: -10 }],
  paused: ['halt', { id: 'eve', cents: 30 }],
  behindPause: ['deposit', { id: 'eve', cents: -30 }],
  begun: ['charge', { id: 'fay', cents: 40 }],

  pending: ['deposit', { id: 'ann', cents: 50 }],
  onTwoKeys: ['move', { id: 'ann', to: 'cy', cents: 155 }],
  olderVersion: ['topUp', { id: 'gus', euros: 3 }],
  delayed: ['deposit', { id: 'hal', cents: 60 }, { delayMs: hourMs }],
  farOff: ['deposit', { id: 'hal', cents: 4_000 }, { delayMs: 1_000 * hourMs }],
  expiring: ['deposit', { id: 'hal', cents: 8_000 }, { expiresInMs: hourMs }],
} satisfies Record<string, [mutation: string, input: object, options?: SubmitOptions]>

export type Label = keyof typeof submits

export const caller = { id: 'ann', plan: 'gold' }

/** Microseconds, as fences are, and about the year 2190. No clock reaches it by itself. */
export const highFence = 7e15

/** The label is the idempotency key, so a second submit is a repeat of the first. */
export function submit(inturn: Inturn, label: Label): Promise<Ticket> {
  const [mutation, input, options] = submits[label] as [string, object, SubmitOptions?]
  return inturn.submit(mutation, input, { caller, idempotencyKey: label, ...options }) as never
}
