// An app for a real worker process. `LIBRARY` chooses the library, and `HANG` stops a job halfway.

import { once } from 'node:events'
import { defineApp, mutation } from 'inturn'
import { joinJobs } from 'inturn/pg'
import pg from 'pg'
import { z } from 'zod'
import { libraries } from './libraries.ts'

const pool = joinJobs(new pg.Pool({ connectionString: process.env.DATABASE_URL }))

const transfer = mutation({
  input: z.object({}),
  key: () => 'wallets',
  async run(_input, { signal }) {
    // The library starts inside the job, as one that is set up on first use does.
    const wallets = await libraries[process.env.LIBRARY as string](pool)
    await wallets.transaction(async (inside) => {
      await inside.setBalance('from', (await inside.balanceOf('from')) - 10)
    })
    if (process.env.HANG) {
      console.log(JSON.stringify({ msg: 'halfway' }))
      await once(signal, 'abort')
    }
    await wallets.setBalance('to', (await wallets.balanceOf('to')) + 10)
  },
})

export default defineApp({ mutations: { transfer } })
