import { Body, ConflictException, Controller, Headers, Post } from '@nestjs/common'
import type { Inturn } from 'inturn'
import { type AppOf, InjectInturn } from 'inturn/nest'
import type { Sale, Stock } from './stock.ts'

type Shop = AppOf<{ sell: Stock['sell'] }>

@Controller('sales')
export class SalesController {
  constructor(@InjectInturn() private readonly inturn: Inturn<Shop>) {}

  @Post()
  async sell(
    @Body() sale: Sale,
    @Headers('idempotency-key') idempotencyKey?: string,
  ): Promise<{ left: number }> {
    const signal = AbortSignal.timeout(30_000)
    const job = await this.inturn.call('sell', sale, { idempotencyKey, signal })
    if (job.status === 'committed') return job.result
    if (job.status === 'rejected') throw new ConflictException(job.error)
    throw new Error(`Job ${job.id} ended ${job.status}.`)
  }
}
