import { element, find } from '../../pages/dom.ts'
import {
  findMember,
  type Member,
  maxMembers,
  orderTotal,
  pickedTotal,
  type Room,
  shareOf,
  takersOf,
} from '../room.ts'
import { won } from './words.ts'

/** Redraws all but the controls, which stay in place so that the focus does too. */
export function showRoom(room: Room, you: string): void {
  const me = findMember(room, you)
  find('main').hidden = false
  document.title = `${room.title} · Pay together`
  find('#title').textContent = room.title
  showProgress(room)
  const seats = Array.from({ length: maxMembers }, (_, index) => seat(room, index, me))
  find('#members').replaceChildren(...seats)
  for (const item of room.items.keys()) showItem(room, item, me)
  showControls(room, me)
}

function showProgress(room: Room): void {
  const [value, max] = [pickedTotal(room), orderTotal(room.items)]
  find('#progress').replaceChildren(element('strong', '', won(value)), ` of ${won(max)} taken`)
  Object.assign(find('progress'), { max, value })
}

function seat(room: Room, index: number, me: Member | undefined): HTMLElement {
  const member = room.members[index]
  if (!member) return element('li', 'free faint', 'Free seat')
  const state = room.settled ? 'settled' : member.ready ? '✓ ready' : 'choosing'
  return element(
    'li',
    `card seat-${index}`,
    element('bdi', 'name', member.name),
    element('strong', 'share', won(shareOf(room, member))),
    element('span', 'faint', member === me ? `you · ${state}` : state),
  )
}

function showItem(room: Room, item: number, me: Member | undefined): void {
  const row = find('#items').children[item]
  const line = room.items[item]
  if (!row || !line) return
  const takers = takersOf(room, item)
  const left = line.quantity - takers.length
  const stock = left > 0 ? `${left} of ${line.quantity} left` : 'all taken'
  find('.faint', row).textContent = `${won(line.price)} · ${stock}`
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

function showControls(room: Room, me: Member | undefined): void {
  const focused = document.activeElement
  find('#join').hidden = room.settled || me !== undefined
  find('#actions').hidden = room.settled || me === undefined
  find('#invite').hidden = room.settled
  find('#ready').ariaPressed = String(me?.ready ?? false)
  for (const button of find('#items').querySelectorAll('button')) button.hidden = room.settled
  find('#settled').hidden = !room.settled
  find('#settled').textContent = me ? `Settled. You pay ${won(shareOf(room, me))}.` : 'Settled.'

  // A control that goes away hands the focus to what comes next.
  if (focused?.closest('[hidden]')) find(room.settled ? '#settled' : me ? '.pick' : '#name').focus()
}
