import { createClient, type FinalJob, type Ticket } from 'inturn/client'
import type app from '../../app.ts'

export const inturn = createClient<typeof app>({ url: location.origin })

/** The rows that `setStage` made for one run. */
export interface Stage {
  id: string
  night: string
}

type Committed<Result> = Extract<FinalJob<Result>, { status: 'committed' }>

export interface Demo<Result = unknown> {
  requests: number
  /** Submits a job that holds up the line, so that the page can show each request's place in it. */
  holdLine?(stage: Stage): Promise<Ticket<FinalJob<unknown, unknown>>>
  submit(stage: Stage, index: number): Promise<Ticket<FinalJob<Result, { code: string }>>>
  /** What the tile of a committed job says. */
  label(job: Committed<Result>, duplicate: boolean): string
  /** Asks the database, so that the figure owes nothing to what the page has counted. */
  figure(stage: Stage): Promise<string>
}

const dollars = (cents: number): string => `$${(cents / 100).toFixed(2)}`

const doubleClick: Demo<{ balance: number }> = {
  requests: 2,
  // One idempotency key per form, sent with every click. A stage is shown as one form, so its id will
  // do. The clicks are then one job, however far apart retries and outages make them arrive.
  submit: ({ id }) =>
    inturn.submit('withdraw', { accountId: id, cents: 2_500 }, { idempotencyKey: id }),
  label: ({ id, result }, duplicate) =>
    [
      duplicate ? 'a repeat: the same job' : 'a new job',
      `id ${id.slice(0, 8)}…`,
      `balance ${dollars(result.balance)}`,
    ].join('\n'),
  async figure({ id }) {
    const { cents } = await read<{ cents: number }>(`/accounts/${id}`)
    return `${dollars(cents)} left`
  },
}

const likes: Demo<{ likes: number }> = {
  requests: 100,
  submit: ({ id }) => inturn.submit('like', { postId: id }),
  label: ({ result }) => String(result.likes),
  async figure({ id }) {
    const { likes } = await read<{ likes: number }>(`/posts/${id}`)
    return `${likes} likes`
  },
}

const flashSale: Demo = {
  requests: 100,
  holdLine: ({ id, night }) =>
    inturn.submit('holdSale', { roomType: id, checkIn: night, nights: 1 }),
  submit: ({ id, night }, index) =>
    inturn.submit('book', { roomType: id, checkIn: night, nights: 1, guest: `Guest ${index + 1}` }),
  label: () => '✓',
  async figure({ id, night }) {
    const query = new URLSearchParams({ roomType: id, checkIn: night, nights: '1' })
    const [{ roomsLeft }] = await read<[{ roomsLeft: number }]>(`/stock?${query}`)
    return `${roomsLeft} rooms left`
  },
}

/** By the id of the section that shows each. */
export const demos: Record<string, Demo> = {
  'double-click': doubleClick,
  likes,
  'flash-sale': flashSale,
}

async function read<Body>(path: string): Promise<Body> {
  const response = await fetch(path)
  if (!response.ok) throw new Error(`${path} answered ${response.status}.`)
  return (await response.json()) as Body
}
