import { randomUUID } from 'node:crypto'
import { fastify } from 'fastify'
import { z } from 'zod'

// Stands in for a payment provider. It keeps its charges in memory, so a restart forgets them.

export interface Charge {
  id: string
  card: string
  cents: number
}

/** `fail` answers 503 and charges nothing. The other two charge, and then never say so. */
export type Mishap = 'fail' | 'stall' | 'lose_reply'

/** Says what goes wrong with a request. `attempt` counts those with its idempotency key, from 1. */
export type Mischief = (card: string, attempt: number) => Mishap | undefined

export interface PaymentServer extends AsyncDisposable {
  url: string
  /** Every time that a card was charged, in order. */
  charges: Charge[]
  close(): Promise<void>
}

const order = z.object({ key: z.string().min(1), card: z.string(), cents: z.int().positive() })

const flakyCard: Mischief = (card, attempt) =>
  card === 'flaky' ? (['fail', 'lose_reply'] as const)[attempt - 1] : undefined

/** Charges any card but `declined`, once for each `idempotency-key`. */
export async function startPaymentServer(mischief = flakyCard): Promise<PaymentServer> {
  const charges: Charge[] = []
  const byKey = new Map<string, { attempts: number; charge?: Charge }>()
  const server = fastify({ forceCloseConnections: true })

  server.post('/charges', async ({ headers, body }, reply) => {
    const { data, error } = order.safeParse({ ...Object(body), key: headers['idempotency-key'] })
    if (error) return reply.code(400).send({ detail: z.prettifyError(error) })
    const { key, card, cents } = data
    const seen = byKey.get(key) ?? { attempts: 0 }
    byKey.set(key, seen)

    const mishap = mischief(card, ++seen.attempts)
    if (mishap === 'fail') return reply.code(503).send({ detail: 'Try again.' })
    if (card === 'declined') return reply.code(402).send({ detail: 'The card was declined.' })
    if (!seen.charge) {
      seen.charge = { id: randomUUID(), card, cents }
      charges.push(seen.charge)
    }
    if (mishap === 'lose_reply') reply.raw.destroy()
    return mishap ? reply.hijack() : seen.charge
  })
  server.get('/charges', async () => charges)

  const url = await server.listen({ host: '127.0.0.1', port: 0 })
  const close = (): Promise<void> => server.close()
  return { url, charges, close, [Symbol.asyncDispose]: close }
}
