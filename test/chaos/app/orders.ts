import { readFileSync } from 'node:fs'
import { blockEventLoop } from '@inturn/test-support/block-event-loop'

/** A fault that can only be caused from inside a process. */
export interface Order {
  id: string
  do: 'blockEventLoop' | 'skewDate'
  ms: number
}

/** Carries out the order in `file` at each SIGUSR2, which arrives whatever is down. */
export function obeyOrders(file: string): void {
  let skewMs = 0
  const now = () => RealDate.now() + skewMs
  const RealDate = Date
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args, subclass) =>
      Reflect.construct(target, args.length > 0 ? args : [now()], subclass),
    get: (target, name) => (name === 'now' ? now : Reflect.get(target, name)),
  })

  process.on('SIGUSR2', () => {
    const order: Order = JSON.parse(readFileSync(file, 'utf8'))
    if (order.do === 'skewDate') skewMs = order.ms
    else blockEventLoop(order.ms)
    console.log(JSON.stringify({ msg: 'obeyed', orderId: order.id, now: Date.now() }))
  })
}
