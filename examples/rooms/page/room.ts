import { find, fromTemplate } from '../../pages/dom.ts'
import { ignoreDoubleClicks } from '../../pages/double-clicks.ts'
import { findMember, type Item, type Member, maxMembers, shareOf } from '../room.ts'
import { type Click, connectToRoom, type Snapshot } from './connection.ts'
import { setRefusal, showRefusal } from './refusal.ts'
import { showRoom } from './view.ts'

const items = find('#items')
const dialog = find<HTMLDialogElement>('dialog')
let shown: Snapshot | undefined
let waiting: readonly Click[] = []
let wasAway = false

const findMe = (): Member | undefined => shown && findMember(shown.room, shown.you)
const isWaiting = (mutation: Click['mutation']) => waiting.some((one) => one.mutation === mutation)

const sendToRoom = connectToRoom(location.pathname.split('/')[2] ?? '', {
  changed(snapshot) {
    shown = snapshot
    if (items.childElementCount === 0) items.append(...snapshot.room.items.map(rowFor))
    const me = findMe()
    if (wasAway && !me && !isWaiting('leaveRoom')) {
      setRefusal('Your seat was freed while you were away. You can join again.')
    }
    wasAway = me?.away ?? false
    if (snapshot.room.settled) dialog.close()
    find('#unreachable').hidden = true
    showRoom(snapshot, waiting)
    showRefusal(snapshot)
  },
  waiting(clicks) {
    waiting = clicks
    if (shown) showRoom(shown, waiting)
  },
  connected(isLive) {
    find('#connection').textContent = isLive ? 'Live' : 'Reconnecting…'
    find('#connection').classList.toggle('live', isLive)
  },
  refused: (refusal) => setRefusal(refusal, shown),
  unreachable() {
    find('#unreachable').hidden = shown !== undefined
  },
  missing() {
    find('#missing').hidden = false
    for (const other of ['#connection', '#unreachable', 'main']) find(other).hidden = true
  },
})

// A click shows only as waiting. The change shows when its event arrives, as it does for everyone else.
const send: typeof sendToRoom = (mutation, input) => {
  setRefusal(undefined)
  sendToRoom(mutation, input)
}

function rowFor({ name, quantity }: Item, item: number): HTMLElement {
  const row = fromTemplate('#item')
  find('.name', row).textContent = name
  find('.takers', row).classList.toggle('many', quantity > 2)
  find('.pick', row).ariaLabel = `Take one ${name}`
  find('.drop', row).ariaLabel = `Put back one ${name}`
  find('.pick', row).addEventListener('click', () => send('pickItem', { item }))
  find('.drop', row).addEventListener('click', () => send('dropItem', { item }))
  return row
}

/** The focus starts on Cancel, so that a second Enter changes nothing. */
function ask(question: string, action: string, act: () => void): void {
  find('#question').textContent = question
  find('#confirm').textContent = action
  find('#confirm').onclick = act
  dialog.showModal()
}

for (let index = 0; index < maxMembers; index++) {
  const seat = find('#members').appendChild(fromTemplate('#seat'))
  find('button', seat).addEventListener('click', () => {
    const member = shown?.room.members[index]
    if (!member || isWaiting('freeSeat')) return
    ask(`Free the seat of ${member.name}, and put back what they took?`, 'Free the seat', () =>
      send('freeSeat', { member: member.id }),
    )
  })
}

find('#join').addEventListener('submit', (event) => {
  event.preventDefault()
  send('joinRoom', { name: find<HTMLInputElement>('#name').value })
})

// Each button sends one state. A single button that toggles would be undone by a second press.
function markReady(ready: boolean): void {
  const me = findMe()
  if (shown && me) send('markReady', { ready, share: shareOf(shown.room, me) })
}
find('#ready').addEventListener('click', () => markReady(true))
find('#choosing').addEventListener('click', () => markReady(false))
find('#settle').addEventListener('click', () => send('settleRoom', {}))
find('#leave').addEventListener('click', () => {
  if (isWaiting('leaveRoom')) return
  const leave = () => send('leaveRoom', {})
  if (!findMe()?.picks.length && !isWaiting('pickItem')) return leave()
  ask('Leave the table, and put back everything that you took?', 'Leave', leave)
})
find('#alert button').addEventListener('click', () => {
  setRefusal(undefined)
  items.focus({ preventScroll: true })
})
ignoreDoubleClicks()

const link = find<HTMLInputElement>('#link')
link.value = location.origin + location.pathname
link.addEventListener('focus', () => link.select())
