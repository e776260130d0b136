import type { FieldError, OutcomeOf } from 'inturn/client'
import type app from '../app.ts'

export type Mutations = typeof app.mutations
export type Outcome = OutcomeOf<Mutations[keyof Mutations]>

export const won: (amount: number) => string = new Intl.NumberFormat('en', {
  style: 'currency',
  currency: 'KRW',
}).format

const list = (names: string[]): string => new Intl.ListFormat('en').format(names)

/** Nothing for a job that committed. A new refusal on the server fails to compile until it is here. */
export function explainOutcome(job: Outcome): string {
  if (job.status === 'committed') return ''
  if (job.status !== 'rejected') return 'Something went wrong, and nothing was changed.'
  const { error } = job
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

export function explainProblem(detail: string, errors: FieldError[] = []): string {
  const faults = errors.map(({ field, message }) => {
    // People count from 1.
    const place = field.replace(
      /^items\[(\d+)\]\.(.*)/,
      (_, index, of) => `${of} of item ${+index + 1}`,
    )
    return `Check the ${place}: ${message}.`
  })
  return faults.join(' ') || detail
}
