import { element, find } from '../../pages/dom.ts'
import {
  findMember,
  type Member,
  orderTotal,
  pickedTotal,
  type Room,
  shareOf,
  takersOf,
} from '../room.ts'
import type { Click, Snapshot } from './connection.ts'
import { won } from './words.ts'

/** Redraws all but the controls, which stay in place so that the focus does too. */
export function showRoom({ room, you }: Snapshot, waiting: readonly Click[]): void {
  const focused = document.activeElement
  const me = findMember(room, you)
  find('main').hidden = false
  document.title = `${room.title} · Pay together`
  find('#title').textContent = room.title
  showProgress(room)
  for (const [index, seat] of [...find('#members').children].entries()) {
    showSeat(seat, room, index, me)
  }
  for (const item of room.items.keys()) {
    showItem(
      room,
      item,
      me,
      waiting.filter((click) => click.item === item),
    )
  }
  showControls(room, me, waiting)

  // A control that goes away hands the focus to what comes next. That is never another control,
  // which a second Enter would press.
  if (focused?.closest('[hidden]')) {
    find(room.settled ? '#settled' : me ? '#items' : '#join').focus({
      preventScroll: !!me && !room.settled,
    })
  }
}

function showProgress(room: Room): void {
  const [value, max] = [pickedTotal(room), orderTotal(room.items)]
  find('#progress').replaceChildren(element('strong', '', won(value)), ` of ${won(max)} taken`)
  Object.assign(find('progress'), { max, value })
}

function showSeat(seat: Element, room: Room, index: number, me: Member | undefined): void {
  const member = room.members[index]
  const free = find('button', seat)
  free.hidden = !member?.away || member === me || room.settled
  seat.className = member ? `card seat-${index}` : 'free faint'
  if (!member) {
    find('div', seat).replaceChildren('Empty seat')
    return
  }
  free.ariaLabel = `Free up the seat of ${member.name}`
  find('div', seat).replaceChildren(
    element('bdi', 'name', member.name),
    element('strong', 'share', won(shareOf(room, member))),
    element('span', 'faint', stateOf(room, member, me)),
  )
}

function stateOf(room: Room, member: Member, me: Member | undefined): string {
  if (room.settled) return member === me ? 'you · settled' : 'settled'
  if (member === me) return member.ready ? 'you · ✓ ready' : 'you · choosing'
  if (member.away) return member.ready ? '✓ away' : 'away'
  return member.ready ? '✓ ready' : 'choosing'
}

function showItem(room: Room, item: number, me: Member | undefined, waiting: Click[]): void {
  const row = find('#items').children[item]
  const line = room.items[item]
  if (!row || !line) return
  const takers = takersOf(room, item)
  const left = line.quantity - takers.length
  const stock = left > 0 ? `${left} of ${line.quantity} left` : 'all taken'
  const next = waiting.at(-1)?.mutation
  const state = next ? `waiting to ${next === 'pickItem' ? 'take one' : 'put one back'}…` : stock
  find('.faint', row).textContent = `${won(line.price)} · ${state}`
  find('.pick', row).ariaBusy = String(next === 'pickItem')
  find('.drop', row).ariaBusy = String(next === 'dropItem')
  const chips = [...new Set(takers)].map((member) => {
    const count = takers.filter((taker) => taker === member).length
    const name = element('bdi', '', member.name)
    const colour = `seat-${room.members.indexOf(member)}`
    return element('span', colour, name, count > 1 ? ` ×${count}` : '')
  })
  find('.takers', row).replaceChildren(...chips)
  // Dimmed but not disabled: what the page knows may be old, so the server has the last word.
  find('.pick', row).classList.toggle('unlikely', !me || left === 0)
  find('.drop', row).classList.toggle('unlikely', !me?.picks.includes(item))
}

function showControls(room: Room, me: Member | undefined, waiting: readonly Click[]): void {
  find('#join').hidden = room.settled || me !== undefined
  find('#actions').hidden = room.settled || me === undefined
  find('#invite').hidden = room.settled
  find('#ready').ariaPressed = String(me?.ready ?? false)
  find('#choosing').ariaPressed = String(!me?.ready)
  const marking = waiting.filter(({ mutation }) => mutation === 'markReady').at(-1)
  const wantsReady: boolean | undefined = marking && JSON.parse(marking.body).ready
  find('#ready').ariaBusy = String(wantsReady === true)
  find('#choosing').ariaBusy = String(wantsReady === false)
  for (const control of document.querySelectorAll<HTMLElement>('[data-sends]')) {
    control.ariaBusy = String(waiting.some(({ mutation }) => mutation === control.dataset.sends))
  }
  for (const button of find('#items').querySelectorAll('button')) button.hidden = room.settled
  find('#settled').hidden = !room.settled
  const summary = me ? `Settled. You pay ${won(shareOf(room, me))}.` : 'Settled.'
  find('#settled').textContent = room.settled ? summary : ''
}
