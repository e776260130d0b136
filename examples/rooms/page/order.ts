import { createClient, type ProblemError } from 'inturn/client'
import { find, fromTemplate } from '../../pages/dom.ts'
import type app from '../app.ts'
import { type Item, orderTotal } from '../room.ts'
import { dinerHeaders, randomId } from './diner.ts'
import { explainOutcome, explainProblem, won } from './words.ts'

const sampleOrder: Item[] = [
  { name: 'Pork belly 삼겹살', price: 16_000, quantity: 3 },
  { name: 'Kimchi stew 김치찌개', price: 9_000, quantity: 1 },
  { name: 'Cold noodles 냉면', price: 8_500, quantity: 2 },
  { name: 'Cider 사이다', price: 2_000, quantity: 2 },
]

const inturn = createClient<typeof app>({ url: location.origin, headers: dinerHeaders() })
const form = find('form')
const lines = find('#lines')

const field = (name: string, within: ParentNode): HTMLInputElement => find(`[name=${name}]`, within)

function addLine(item: Partial<Item>): HTMLElement {
  const line = lines.appendChild(fromTemplate('#line'))
  for (const [name, value] of Object.entries(item)) field(name, line).value = String(value)
  find('button', line).addEventListener('click', () => {
    line.remove()
    find('#add').focus()
    showTotal()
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

/** Goes to the new room, or else gives the reason why not. */
async function openRoom(): Promise<string> {
  const order = { roomId: randomId(), title: field('title', form).value, items: readItems() }
  if (order.items.length === 0) return 'Add an item first.'
  const job = await inturn.call('openRoom', order)
  if (job.status === 'committed') location.assign(`/rooms/${order.roomId}`)
  return explainOutcome(job)
}

for (const item of sampleOrder) addLine(item)
showTotal()
form.addEventListener('input', showTotal)
find('#add').addEventListener('click', () => field('name', addLine({ quantity: 1 })).focus())
form.addEventListener('submit', async (event) => {
  event.preventDefault()
  const button = find('[type=submit]')
  if (button.ariaDisabled) return
  button.ariaDisabled = 'true'
  find('#refusal').textContent = await openRoom().catch(({ message, errors }: ProblemError) =>
    explainProblem(message, errors),
  )
  button.ariaDisabled = null
})
