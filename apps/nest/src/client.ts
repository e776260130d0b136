import { ProblemError, type Ticket } from '@inturn/client'
import type { Inturn } from '@inturn/core'

/**
 * Returns the client that Nest injects. That happens before the handlers are known, so it forwards
 * each call to the client that `real` returns by then.
 */
export function forwardingClient(real: () => Inturn, close: () => Promise<void>): Inturn {
  return {
    submit: async (...args) => exposingTicket(await exposing(() => real().submit(...args))),
    call: (...args) => exposing(() => real().call(...args)),
    ticket: (...args) => exposingTicket(real().ticket(...args)),
    watch: ((key, options) => real().watch(key, options)) as Inturn['watch'],
    snapshot: (...args) => exposing(() => real().snapshot(...args)),
    schedule: (...args) => exposing(() => real().schedule(...args)),
    unschedule: (...args) => exposing(() => real().unschedule(...args)),
    close,
    [Symbol.asyncDispose]: close,
  }
}

/** Nest 12 answers with an error's own status and message only if it has `expose`, and else with 500. */
async function exposing<Result>(call: () => Promise<Result>): Promise<Result> {
  try {
    return await call()
  } catch (error) {
    throw error instanceof ProblemError ? Object.assign(error, { expose: true }) : error
  }
}

function exposingTicket<Outcome>(ticket: Ticket<Outcome>): Ticket<Outcome> {
  return {
    ...ticket,
    outcome: (options) => exposing(() => ticket.outcome(options)),
    status: (options) => exposing(() => ticket.status(options)),
    cancel: (options) => exposing(() => ticket.cancel(options)),
  }
}
