import { find, fromTemplate } from '../../pages/dom.ts'
import { findMember, type Item, shareOf } from '../room.ts'
import { connectToRoom } from './connection.ts'
import { showRoom } from './view.ts'

const refusal = find('#refusal')
const items = find('#items')
let shownShare = 0

const sendToRoom = connectToRoom(location.pathname.split('/')[2] ?? '', {
  changed({ room, you }) {
    if (items.childElementCount === 0) items.append(...room.items.map(rowFor))
    showRoom(room, you)
    const me = findMember(room, you)
    shownShare = me ? shareOf(room, me) : 0
  },
  connected(isLive) {
    find('#connection').textContent = isLive ? 'Live' : 'Reconnecting…'
    find('#connection').classList.toggle('live', isLive)
  },
  refused(words) {
    refusal.textContent = words
  },
  missing() {
    find('#missing').hidden = false
    find('#connection').hidden = true
  },
})

// Nothing is drawn here. A change shows when its event arrives, as it does for everyone else.
const send: typeof sendToRoom = (mutation, input) => {
  refusal.textContent = ''
  sendToRoom(mutation, input)
}

function rowFor({ name }: Item, item: number): HTMLElement {
  const row = fromTemplate('#item')
  find('.name', row).textContent = name
  find('.pick', row).ariaLabel = `Take one ${name}`
  find('.drop', row).ariaLabel = `Put back one ${name}`
  find('.pick', row).addEventListener('click', () => send('pickItem', { item }))
  find('.drop', row).addEventListener('click', () => send('dropItem', { item }))
  return row
}

find('#join').addEventListener('submit', (event) => {
  event.preventDefault()
  send('joinRoom', { name: find<HTMLInputElement>('#name').value })
})
const ready = find('#ready')
ready.addEventListener('click', () =>
  send('markReady', { ready: ready.ariaPressed !== 'true', share: shownShare }),
)
find('#settle').addEventListener('click', () => send('settleRoom', {}))
find('#leave').addEventListener('click', () => send('leaveRoom', {}))
refusal.addEventListener('click', () => refusal.replaceChildren())

// Joining and leaving move the page, so the second half of a double click may land on another button.
let clicked: EventTarget | null = null
function ignoreStrayClick(event: MouseEvent): void {
  if (event.detail <= 1) clicked = event.target
  if (event.target === clicked) return
  event.preventDefault()
  event.stopPropagation()
}
document.addEventListener('click', ignoreStrayClick, { capture: true })

const link = find<HTMLInputElement>('#link')
link.value = location.origin + location.pathname
link.addEventListener('focus', () => link.select())
