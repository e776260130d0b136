import type * as common from '@nestjs/common'
import type * as core from 'inturn'
import type * as nest from 'inturn/nest'

/** What the later snippets of docs/nestjs.md use without importing or defining it. */
declare global {
  const Injectable: typeof common.Injectable
  const Mutation: typeof nest.Mutation
  class Stock {
    sell(sale: { sku: string; count: number }): Promise<{ left: number } | core.Refusal<'sold_out'>>
  }
  class SalesController {}
  function sendMail(to: string, options: { idempotencyKey: string }): Promise<void>
}
