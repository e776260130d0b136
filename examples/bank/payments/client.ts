import { z } from 'zod'

const receipt = z.object({ id: z.string() })

/** Gives the charge's id, or null if the card is declined. A throw means that it may have been charged. */
export async function chargeCard(
  order: { card: string; cents: number },
  { idempotencyKey, signal }: { idempotencyKey: string; signal: AbortSignal },
): Promise<string | null> {
  const response = await fetch(`${process.env.PAYMENTS_URL}/charges`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'idempotency-key': idempotencyKey },
    body: JSON.stringify(order),
    signal,
  })
  const body = await response.text()
  if (response.status === 402) return null
  if (!response.ok) throw new Error(`The payment server answered ${response.status}.`)
  return receipt.parse(JSON.parse(body)).id
}
