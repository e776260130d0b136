import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { NestFactory } from '@nestjs/core'
import { reject } from 'inturn'
import { DataSource } from 'typeorm'
import { afterAll, expect, test, vi } from 'vitest'
import { Product } from './product.ts'
import { shop } from './shop.module.ts'
import { Stock } from './stock.ts'

const stores = {
  database: await freshDatabase(),
  redis: testRedisUrl(),
  namespace: freshNamespace(),
}
const application = await NestFactory.create(shop(stores), { logger: false, abortOnError: false })
afterAll(() => application.close())
await application.listen(0, '127.0.0.1')
const url = await application.getUrl()
const products = application.get(DataSource).getRepository(Product)

async function sell(sku: string, count: number, headers = {}) {
  const response = await fetch(`${url}/sales`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify({ sku, count }),
  })
  return { status: response.status, ...(await response.json()) }
}

test('of 25 buyers at once, exactly 10 get one of the 10 lamps', async () => {
  const answers = await Promise.all(Array.from({ length: 25 }, () => sell('lamp', 1)))
  const sold = answers.filter(({ status }) => status === 201)
  expect(sold.map(({ left }) => left).sort()).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
  expect(answers.filter(({ code }) => code === 'sold_out')).toHaveLength(15)
  expect(await products.findOneBy({ sku: 'lamp' })).toMatchObject({ stock: 0 })
})

test('a repeated request sells once, and an invalid one sells nothing', async () => {
  await products.insert({ sku: 'desk', stock: 5 })
  const again = () => sell('desk', 2, { 'idempotency-key': 'order-1' })
  expect(await Promise.all([again(), again()])).toMatchObject([{ left: 3 }, { left: 3 }])
  expect(await sell('desk', -1)).toMatchObject({ status: 400 })
  expect(await products.findOneBy({ sku: 'desk' })).toMatchObject({ stock: 3 })
})

test("a refusal undoes the repository's writes", async () => {
  await products.insert({ sku: 'rug', stock: 5 })
  const stock = application.get(Stock)
  vi.spyOn(stock, 'sell').mockImplementationOnce(async (sale) => {
    expect(await Stock.prototype.sell.call(stock, sale)).toEqual({ left: 4 })
    return reject('changed_mind')
  })
  expect(await sell('rug', 1)).toMatchObject({ status: 409, code: 'changed_mind' })
  expect(await products.findOneBy({ sku: 'rug' })).toMatchObject({ stock: 5 })
})
