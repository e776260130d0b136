import { find } from '../../pages/dom.ts'
import { findMember, type Item, itemsLeft, type Room, shareOf, takersOf, unready } from '../room.ts'
import type { Snapshot } from './connection.ts'
import { explainRefusal, type Refusal } from './words.ts'

/** A refusal by the room's rules, or the words for any other failure. */
let latest: Refusal | string | undefined
let wasShown = false

/** Replaces the message at the top of the page. `undefined` removes it. */
export function setRefusal(refusal: Refusal | string | undefined, snapshot?: Snapshot): void {
  latest = refusal
  wasShown = false
  showRefusal(snapshot)
}

/**
 * Shows the latest refusal for as long as it is true. An answer can overtake the event that caused
 * it, so a refusal that is not true yet is kept until it has been shown.
 */
export function showRefusal(snapshot: Snapshot | undefined): void {
  const words = latest ? wordsFor(latest, snapshot) : ''
  if (words) wasShown = true
  else if (wasShown) latest = undefined
  // A screen reader would announce the same words again.
  if (find('#refusal').textContent !== words) find('#refusal').textContent = words
  find('#alert').classList.toggle('open', words !== '')
}

function wordsFor(refusal: Refusal | string, snapshot: Snapshot | undefined): string {
  if (typeof refusal === 'string') return snapshot?.room.settled ? '' : refusal
  const current = snapshot ? asItStands(refusal, snapshot.room, snapshot.you) : refusal
  return current ? explainRefusal(current) : ''
}

/** Returns the refusal with today's details, or undefined if the room no longer gives cause for it. */
function asItStands(refusal: Refusal, room: Room, you: string): Refusal | undefined {
  const me = findMember(room, you)
  const when = (isTrue: boolean | undefined) => (isTrue ? refusal : undefined)
  const anyItem = (name: string, test: (line: Item, item: number) => boolean) =>
    room.items.some((line, item) => line.name === name && test(line, item))

  if (room.settled) return when(refusal.code === 'already_settled')
  switch (refusal.code) {
    case 'none_left':
      return when(
        anyItem(refusal.detail.name, (line, item) => takersOf(room, item).length >= line.quantity),
      )
    case 'not_picked':
      return when(me && anyItem(refusal.detail.name, (_, item) => !me.picks.includes(item)))
    case 'room_full':
      return when(!me && room.members.length >= refusal.detail.maxMembers)
    case 'name_taken':
      return when(!me && room.members.some(({ name }) => name === refusal.detail.name))
    case 'not_away':
      return when(room.members.some(({ name, away }) => name === refusal.detail.name && !away))
    case 'not_a_member':
      return when(!me)
    case 'share_changed':
      return when(me && !me.ready && shareOf(room, me) === refusal.detail.share)
    case 'items_left':
    case 'not_ready': {
      const awaited = refusal.code === 'items_left' ? itemsLeft(room) : unready(room)
      const names = awaited.map(({ name }) => name)
      return names.length > 0 ? { ...refusal, detail: { names } } : undefined
    }
    default:
      return refusal
  }
}
