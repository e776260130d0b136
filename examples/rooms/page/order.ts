import { createClient, ProblemError } from 'inturn/client'
import { find, fromTemplate } from '../../pages/dom.ts'
import { ignoreDoubleClicks } from '../../pages/double-clicks.ts'
import type app from '../app.ts'
import { type Item, orderTotal } from '../room.ts'
import { dinerHeaders, randomId } from './diner.ts'
import { explainProblem, explainRefusal, unreachable, wentWrong, won } from './words.ts'

const sampleOrder: Item[] = [
  { name: 'Pork belly 삼겹살', price: 16_000, quantity: 3 },
  { name: 'Kimchi stew 김치찌개', price: 9_000, quantity: 1 },
  { name: 'Cold noodles 냉면', price: 8_500, quantity: 2 },
  { name: 'Cider 사이다', price: 2_000, quantity: 2 },
]

/** The form as it was typed. */
interface Draft {
  title: string
  lines: Partial<Record<keyof Item, string | number>>[]
}

// Someone is watching the button, so they hear of an outage soon.
const inturn = createClient<typeof app>({
  url: location.origin,
  headers: dinerHeaders(),
  retryForMs: 5_000,
})
const form = find('form')
const lines = find('#lines')

/** The room's id is also the idempotency key, so one order opens one room however often it is sent. */
let roomId = randomId()

const field = (name: string, within: ParentNode): HTMLInputElement => find(`[name=${name}]`, within)

function addLine(item: Draft['lines'][number]): HTMLElement {
  const line = lines.appendChild(fromTemplate('#line'))
  for (const [name, value] of Object.entries(item)) field(name, line).value = String(value)
  find('button', line).addEventListener('click', () => {
    line.remove()
    // The list takes the focus, because a second Enter would press a button.
    lines.focus({ preventScroll: true })
    onEdit()
  })
  return line
}

function readItems(): Item[] {
  return Array.from(lines.children, (line) => ({
    name: field('name', line).value,
    price: Number(field('price', line).value),
    quantity: Number(field('quantity', line).value),
  }))
}

function showTotal(): void {
  find('#total').textContent = won(orderTotal(readItems()))
}

/** A browser restores fields by their position, which is wrong once lines are added or removed. */
function saveDraft(): void {
  const draft: Draft = {
    title: field('title', form).value,
    lines: Array.from(lines.children, (line) =>
      Object.fromEntries(
        Array.from(line.querySelectorAll('input'), ({ name, value }) => [name, value]),
      ),
    ),
  }
  sessionStorage.setItem('order', JSON.stringify(draft))
}

function restoreDraft(): void {
  const draft: Draft | null = JSON.parse(sessionStorage.getItem('order') ?? 'null')
  if (draft) field('title', form).value = draft.title
  for (const item of draft?.lines ?? sampleOrder) addLine(item)
  showTotal()
}

function onEdit(): void {
  roomId = randomId()
  find('#refusal').textContent = ''
  showTotal()
  saveDraft()
}

/** Goes to the new room, or else gives the reason why not. */
async function openRoom(): Promise<string> {
  const order = { roomId, title: field('title', form).value, items: readItems() }
  if (order.items.length === 0) return 'Add an item first.'
  const job = await inturn.call('openRoom', order, { idempotencyKey: roomId })
  if (job.status === 'committed') {
    location.assign(`/rooms/${order.roomId}`)
    return ''
  }
  // The same key would get the same outcome again.
  roomId = randomId()
  return job.status === 'rejected' ? explainRefusal(job.error) : wentWrong
}

restoreDraft()
ignoreDoubleClicks()
// Someone who comes back to the form means to open another room.
addEventListener('pageshow', () => {
  roomId = randomId()
})
form.addEventListener('input', onEdit)
find('#add').addEventListener('click', () => {
  field('name', addLine({ quantity: 1 })).focus()
  onEdit()
})
form.addEventListener('submit', async (event) => {
  event.preventDefault()
  const button = find('[type=submit]')
  if (button.ariaDisabled) return
  button.ariaDisabled = 'true'
  find('#refusal').textContent = ''
  find('#refusal').textContent = await openRoom().catch((error) =>
    error instanceof ProblemError ? explainProblem(error.errors) : unreachable,
  )
  button.ariaDisabled = null
})
