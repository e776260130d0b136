import { Injectable } from '@nestjs/common'
import { InjectRepository } from '@nestjs/typeorm'
import { reject } from 'inturn'
import { Mutation } from 'inturn/nest'
import type { Repository } from 'typeorm'
import { z } from 'zod'
import { Product } from './product.ts'

const sale = z.object({ sku: z.string().min(1).max(100), count: z.int().positive() })
export type Sale = z.infer<typeof sale>

@Injectable()
export class Stock {
  constructor(@InjectRepository(Product) private readonly products: Repository<Product>) {}

  /** This reads and then writes without a lock, which is safe because a product's jobs run in turn. */
  @Mutation({ input: sale, key: ({ sku }) => `product:${sku}` })
  async sell({ sku, count }: Sale) {
    const product = await this.products.findOneBy({ sku })
    if (!product) return reject('unknown_product')
    if (product.stock < count) return reject('sold_out', { left: product.stock })
    product.stock -= count
    await this.products.save(product)
    return { left: product.stock }
  }
}
