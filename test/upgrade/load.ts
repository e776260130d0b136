// Clients that keep submitting and watching, with the previous release's `inturn/client`.

import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { createRandom } from '../chaos/random.ts'

export const accountIds = Array.from({ length: 20 }, (_, index) => `a${index}`)
export const openingCents = 1_000

const submittersPerApi = 4
const submitsPerWait = 5

/** A request that was accepted, and what its client was told. */
export interface Accepted {
  id: string
  mutation: string
  input: object
  options: { idempotencyKey: string; delayMs?: number }
  /** What the job adds to each of its accounts if it commits. */
  changes: Record<string, number>
  sentAt: number
  acceptedAt: number
  /** The id in the answer to each resend. */
  resentIds: string[]
  ended?: { status: string; result?: { balance: number } }
}

/** Takes one client for each API. */
export function startLoad(clients) {
  const random = createRandom(1)
  const accepted: Accepted[] = []
  const events = Object.fromEntries(accountIds.map((id) => [id, []]))
  const errors: unknown[] = []
  const unfinished: Promise<unknown>[] = []
  const ending = new AbortController()
  const { signal } = ending
  onTestFinished(() => ending.abort())
  let isSubmitting = true

  const track = (work) => void unfinished.push(work.catch((error) => errors.push(error)))

  function nextRequest() {
    const id = random.pick(accountIds)
    const cents = random.between(1, 600)
    const mutation = random.pick(['adjust', 'topUp', 'transfer', 'transfer'])
    if (mutation === 'transfer') {
      const to = random.pick(accountIds.filter((other) => other !== id))
      return { mutation, input: { from: id, to, cents }, changes: { [id]: -cents, [to]: cents } }
    }
    const change = mutation === 'adjust' ? -cents : cents
    const input = { id, cents: change, reference: randomUUID() }
    return { mutation, input, changes: { [id]: change } }
  }

  async function resend(job: Accepted, client) {
    // `dedupeBy` must find the job even without its idempotency key.
    const idempotencyKey = job.mutation === 'topUp' ? randomUUID() : job.options.idempotencyKey
    const options = { ...job.options, idempotencyKey, signal }
    job.resentIds.push((await client.submit(job.mutation, job.input, options)).id)
  }

  async function submit(client, delayMs?: number) {
    const request = nextRequest()
    const options = { idempotencyKey: randomUUID(), delayMs }
    const sentAt = Date.now()
    const ticket = await client.submit(request.mutation, request.input, { ...options, signal })
    const times = { sentAt, acceptedAt: Date.now() }
    const job: Accepted = { ...request, ...times, id: ticket.id, options, resentIds: [] }
    accepted.push(job)
    const ended = ticket.outcome({ signal }).then((outcome) => (job.ended = outcome))
    track(ended)
    return { job, ended }
  }

  async function keepSubmitting(client) {
    while (isSubmitting) {
      await submit(client, random.between(1, 5_000))
      for (let count = 1; count < submitsPerWait; count++) await submit(client)
      const { job, ended } = await submit(client)
      for (const repeated of [job, random.pick(accepted)]) {
        track(resend(repeated, random.pick(clients)))
      }
      await ended
    }
  }

  async function watch(client, id: string) {
    for await (const event of client.watch(`account:${id}`, { after: 0, signal })) {
      events[id].push({ number: event.id, job: event.data.job })
    }
  }

  for (const client of clients) {
    for (let count = 0; count < submittersPerApi; count++) track(keepSubmitting(client))
  }
  for (const [index, id] of accountIds.entries()) {
    watch(clients[index % clients.length], id).catch((error) => errors.push(error))
  }

  return {
    accepted,
    events,
    errors,
    /** Resolves once every accepted job has ended. The watchers go on. */
    async finish() {
      isSubmitting = false
      while (unfinished.length > 0) await unfinished.pop()
    },
  }
}
