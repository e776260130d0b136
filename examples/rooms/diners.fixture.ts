import { randomUUID } from 'node:crypto'
import { range } from '@inturn/test-support/crowd'
import type { Http } from '@inturn/test-support/http'
import { expect } from 'vitest'

export const order = [
  { name: '삼겹살', price: 16_001, quantity: 3 },
  { name: 'Stew', price: 9_007, quantity: 1 },
]

/** Diners who reach their rooms over the given HTTP. */
export function dinersOn(http: Http) {
  function newDiner(roomId: string) {
    const options = { headers: { 'x-diner-secret': randomUUID() } }
    return {
      call: (mutation, input = {}) => http.call(mutation, { roomId, ...input }, options),
      post: (mutation, input) => http.post(`/mutations/${mutation}`, { roomId, ...input }, options),
      read: async () => (await http.get(`/rooms/${roomId}/state`, options)).body,
    }
  }

  async function openRoom(members: number, items = order) {
    const roomId = randomUUID()
    const host = newDiner(roomId)
    expect((await host.call('openRoom', { title: 'Dinner', items })).status).toBe('committed')
    const diners = range(members).map(() => newDiner(roomId))
    for (const [index, diner] of diners.entries()) {
      await diner.call('joinRoom', { name: `D${index}` })
    }
    return { roomId, host, diners }
  }

  return { newDiner, openRoom }
}
