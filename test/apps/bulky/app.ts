import { defineApp, mutation } from 'inturn'
import type { Routes } from 'inturn/api'
import { z } from 'zod'

/** Its inputs, results and events are as large as a test asks for. */
export default defineApp({
  mutations: {
    take: mutation({ input: z.unknown(), key: () => 'take', run() {} }),
    give: mutation({
      input: z.object({ key: z.string(), bytes: z.int() }),
      key: ({ key }) => key,
      run({ bytes }, { emit }) {
        emit('given', 'x'.repeat(bytes))
        return 'x'.repeat(bytes)
      },
    }),
  },
  connectHeaders: ['x-user'],
  authenticate: ({ 'x-user': id }) => (id ? { id: String(id) } : undefined),
  canWatch: () => true,
})

export const routes: Routes = async (server) => {
  server.post('/own', async () => null)
}
