import { effect, reject, retryAfter } from 'inturn'
import { Webhook } from 'standardwebhooks'
import { z } from 'zod'
import { accountId, cents } from './account.ts'

// Tells a partner of each ended transfer, with a webhook in the Standard Webhooks format.

const maxWaitSeconds = 3_600

/** The address comes only from the app's configuration, so no caller can aim a request anywhere. */
export function partnerUrl(): string | undefined {
  return process.env.PARTNER_WEBHOOK_URL || undefined
}

/** It has no key, so a webhook that is being retried holds up no other job. */
export const notifyPartner = effect({
  input: z.object({
    type: z.string(),
    timestamp: z.iso.datetime(),
    data: z.object({ id: z.uuid(), from: accountId, to: accountId, cents }),
  }),
  internal: true,
  timeoutMs: 15_000,
  async run(message, { job, signal }) {
    const [url, secret] = [partnerUrl(), process.env.PARTNER_WEBHOOK_SECRET]
    if (!url) return reject('no_partner')
    if (!secret) throw new Error('Set PARTNER_WEBHOOK_SECRET, because webhooks must be signed.')

    const body = JSON.stringify(message)
    const now = new Date()
    const response = await fetch(url, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        // The id is the same in every attempt, so that the partner can drop repeats.
        'webhook-id': job.id,
        'webhook-timestamp': String(Math.floor(now.getTime() / 1_000)),
        'webhook-signature': new Webhook(secret).sign(job.id, now, body),
      },
      body,
      // A redirect would send the request to an address that the partner chose.
      redirect: 'manual',
      signal,
    })
    await response.body?.cancel()
    if (response.ok) return

    const cause = new Error(`The partner answered ${response.status}.`)
    const seconds = Number(response.headers.get('retry-after'))
    throw seconds > 0 ? retryAfter(Math.min(seconds, maxWaitSeconds) * 1_000, { cause }) : cause
  },
})
