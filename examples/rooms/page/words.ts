import type { FieldError, OutcomeOf } from 'inturn/client'
import type app from '../app.ts'

export type Mutations = typeof app.mutations
export type Outcome = OutcomeOf<Mutations[keyof Mutations]>
export type Refusal = Extract<Outcome, { status: 'rejected' }>['error']

export const won: (amount: number) => string = new Intl.NumberFormat('en', {
  style: 'currency',
  currency: 'KRW',
}).format

export const wentWrong = 'Something went wrong, and nothing was changed.'
export const unreachable = 'We can’t get through right now. Check your connection, and try again.'

function list(names: string[]): string {
  const few = names.length > 3 ? [...names.slice(0, 2), `${names.length - 2} more`] : names
  return new Intl.ListFormat('en').format(few)
}

/** A new refusal on the server fails to compile until it is here. */
export function explainRefusal(error: Refusal): string {
  switch (error.code) {
    case 'none_left':
      return `Too late: there is no ${error.detail.name} left.`
    case 'not_picked':
      return `You have no ${error.detail.name} to put back.`
    case 'unknown_item':
      return 'That is not on the order.'
    case 'room_full':
      return `The table is full: it seats ${error.detail.maxMembers}.`
    case 'name_taken':
      return `Someone here is already called ${error.detail.name}.`
    case 'already_joined':
      return 'You already have a seat.'
    case 'not_a_member':
      return 'Join the table first.'
    case 'not_away':
      return `${error.detail.name} is back, and keeps the seat.`
    case 'share_changed':
      return `Your share is now ${won(error.detail.share)}. Still ready?`
    case 'items_left':
      return `Someone still has to take ${list(error.detail.names)}.`
    case 'not_ready':
      return `Still waiting for ${list(error.detail.names)} to be ready.`
    case 'already_settled':
      return 'The bill is already settled.'
    case 'room_exists':
      return 'That room is already open.'
    case 'not_found':
      return 'There is no such room.'
  }
}

/** The refusal that says only that what was asked for is so already, as after a double click. */
export const alreadySo: { [Name in keyof Mutations]?: string } = {
  joinRoom: 'already_joined',
  leaveRoom: 'not_a_member',
  settleRoom: 'already_settled',
}

/** A problem's own `detail` is written for programmers, so a diner never sees it. */
export function explainProblem(errors: FieldError[] = []): string {
  const faults = errors.map(({ field, message }) => {
    // People count from 1.
    const place = field.replace(
      /^items\[(\d+)\]\.(.*)/,
      (_, index, of) => `${of} of item ${+index + 1}`,
    )
    return `Check the ${place}: ${message}.`
  })
  return faults.join(' ') || wentWrong
}
