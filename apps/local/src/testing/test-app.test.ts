import { defineApp, mutation, retryAfter } from '@inturn/core'
import { atOnce, range } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { sql } from 'drizzle-orm'
import { expect, inject, test } from 'vitest'
import { z } from 'zod'
import { startTestApp } from '../index.ts'
import app, { lid } from './jar.fixture.ts'

const start = (options = {}) =>
  startTestApp({ app, postgres: inject('postgresUrl'), redis: inject('redisUrl'), ...options })

test('apps that run side by side share no rows, jobs, events or repeats', async () => {
  await atOnce(4, async (index) => {
    await using jars = await start()
    const id = `user-${index}`
    const job = await jars.call('fill', { jar: 'a' }, { caller: { id } })

    expect(job).toMatchObject({ status: 'committed', result: 'a' })
    expect([...(await jars.db.execute(sql`select * from jars`))]).toEqual([{ id: 'a' }])
    expect(await jars.jobs()).toEqual([{ ...job, input: { jar: 'a' } }])
    expect(await jars.events('jar:a')).toEqual([{ id: 1, type: 'filled', data: { by: id } }])
    expect(await jars.events('jar:a', { withJobId: true })).toEqual([
      { id: 1, type: 'filled', data: { by: id }, jobId: job.id },
    ])
    expect(await jars.events('jar:b')).toEqual([])
  })
})

test('call refuses a transaction, as it does outside tests', async () => {
  await using jars = await start()
  const signal = AbortSignal.timeout(5_000)
  const calling = jars.db.transaction((tx) => jars.call('fill', { jar: 'a' }, { tx, signal }))
  await expect(calling).rejects.toThrow('call takes no tx')
})

test('drain waits for every job, and events come in the order of their numbers', async () => {
  await using jars = await start()
  for (const id of range(12)) await jars.submit('fill', { jar: 'a' }, { caller: { id: `${id}` } })
  await jars.drain()
  expect((await jars.events('jar:a')).map(({ id }) => id)).toEqual(range(12, 1))
})

test('drain skips backoffs, and jobs() says why a job failed', async () => {
  await using jars = await start()
  await jars.submit('stumble', { jar: 'a' })
  await jars.drain()
  expect(await jars.jobs()).toMatchObject([
    {
      status: 'failed',
      attempts: 3,
      failure: expect.stringMatching(/Stumbled on attempt 3\n.*jar\.fixture\.ts/),
    },
  ])
})

test('drain names the job that it gave up on, and close does not wait for it', async () => {
  await using jars = await start()
  const { id } = await jars.submit('hang', { jar: 'a' })
  await expect(jars.drain({ timeoutMs: 200 })).rejects.toThrow(
    RegExp(`still pending after 200 ms.*the hang job ${id} on jar:a`, 's'),
  )
})

test('drain names a job that the app does not know', async () => {
  await using jars = await start()
  const { id } = await jars.submit('fill', { jar: 'a' }, { delayMs: 60_000 })
  await jars.db.execute(sql`update inturn.jobs set mutation = 'gone' where id = ${id}`)
  await expect(jars.fastForward(60_000)).rejects.toThrow('The app has no version 1 of gone')
})

test('a paused key makes call and drain throw with its cause, until it is resumed', async () => {
  await using jars = await start()
  const complaint = /"jar:a" is paused.* the open job .*The lid is stuck/
  await expect(jars.call('open', { jar: 'a' })).rejects.toThrow(complaint)
  await expect(jars.call('fill', { jar: 'a' })).rejects.toThrow(complaint)

  await jars.submit('stumble', { jar: 'b' })
  await expect(jars.drain()).rejects.toThrow(complaint)
  const statuses = async () => (await jars.jobs()).map(({ status }) => status)
  expect(await statuses()).toEqual(['pending', 'pending', 'failed'])

  lid.isStuck = false
  await jars.resume('jar:a')
  await jars.drain()
  expect(await statuses()).toEqual(['committed', 'committed', 'failed'])
})

test('drain leaves delayed jobs, and fastForward runs those that fall due on the way', async () => {
  await using jars = await start()
  const hour = 3_600_000
  await jars.submit('tick', { jar: 'a', everyMs: hour })
  await jars.drain()
  expect(await jars.events('jar:a')).toHaveLength(1)
  await jars.fastForward(3.5 * hour)
  expect(await jars.events('jar:a')).toHaveLength(4)
  await jars.fastForward(0.5 * hour)
  expect(await jars.events('jar:a')).toHaveLength(5)
})

test('fastForward passes over no expiry, and gives up on follow-ups without end', async () => {
  await using jars = await start()
  const ticket = await jars.submit('fill', { jar: 'a' }, { delayMs: 60_000, expiresInMs: 30_000 })
  await jars.fastForward(600_000)
  expect((await ticket.outcome()).status).toBe('committed')

  await jars.submit('tick', { jar: 'a', everyMs: 1_000 })
  await expect(jars.fastForward(1e12, { timeoutMs: 300 })).rejects.toThrow('still pending after')
})

test('fastForward says how far it got when ticks use up its time', async () => {
  await using jars = await start()
  await jars.schedule('refill', 'fill', { jar: 'a' }, { cron: '* * * * *' })

  await expect(jars.fastForward(1e12, { timeoutMs: 3_000 })).rejects.toThrow(
    /has passed \d+ of 1000000000000 ms in \d+ steps/,
  )
})

test('fastForward closes a dedupe window when its time has passed, and no sooner', async () => {
  await using jars = await start()
  const fill = () => jars.submit('fill', { jar: 'a' })
  await fill()
  await jars.fastForward(30_000)
  expect((await fill()).duplicate).toBe(true)
  await jars.fastForward(30_000)
  expect((await fill()).duplicate).toBe(false)
  await expect(jars.fastForward(-1)).rejects.toThrow('Wrong options for fastForward() (ms')
})

test("listen serves the API and the app's routes, until close", async () => {
  const routes = async (server) => void server.get('/hello', async () => 'hi')
  const jars = await start({ routes })
  const url = await jars.listen()
  expect(await jars.listen()).toBe(url)
  expect(await (await fetch(`${url}/hello`)).text()).toBe('hi')
  expect((await createHttp(() => [url]).call('fill', { jar: 'a' })).status).toBe('committed')
  await fetch(`${url}/jobs/${(await jars.submit('hang', { jar: 'a' })).id}`)

  await Promise.all([jars.close(), jars.close()])
  await expect(fetch(`${url}/hello`)).rejects.toThrow()
  await expect(jars.listen()).rejects.toThrow('closed')
})

test("a ticket's status has the job's place in line", async () => {
  await using jars = await start()
  const first = await jars.submit('hang', { jar: 'a' })
  const second = await jars.submit('fill', { jar: 'a' })
  expect(await second.status()).toMatchObject({ status: 'pending', ahead: 1 })
  await first.cancel()
  await jars.drain()
  expect(await second.status()).toMatchObject({ status: 'committed', result: 'a' })
})

test('fastForward lets time pass for a submitLimit', async () => {
  await using jars = await start({ app: { ...app, submitLimit: { max: 1, perMs: 3_600_000 } } })
  const fill = (jar) => jars.submit('fill', { jar }, { caller: { id: 'ann' } })
  await fill('a')
  await jars.fastForward(1_800_000)
  await expect(fill('b')).rejects.toMatchObject({ code: 'rate_limited' })
  await jars.fastForward(1_800_000)
  expect(await fill('b')).toMatchObject({ duplicate: false })
})

test('drain and fastForward wait for onEnd and its follow-ups, and drain names one that keeps failing', async () => {
  let isBroken = false
  const common = { input: z.null(), key: () => 'a' }
  const release = mutation({ ...common, run() {} })
  const charge = mutation({
    ...common,
    run: () => Promise.reject(retryAfter(3_600_000)),
    onEnd(_, { submit }) {
      if (isBroken) throw new Error('A bug in onEnd')
      submit(release, null, { delayMs: 60_000 })
    },
  })
  await using shop = await start({ app: defineApp({ mutations: { charge, release } }) })
  const statuses = async () => (await shop.jobs()).map(({ status }) => status)
  await shop.submit('charge', null, { runAt: new Date(Date.now() + 3_600_000) })
  await shop.fastForward(3_500_000)
  expect(await statuses()).toEqual(['pending'])
  await shop.fastForward(200_000)
  expect(await statuses()).toEqual(['failed', 'committed'])

  isBroken = true
  await (await shop.submit('charge', null, { delayMs: 60_000 })).cancel()
  await expect(shop.drain()).rejects.toThrow(
    /^The onEnd of the charge job .* fails with Error: A bug in onEnd/,
  )
  isBroken = false
  await shop.drain()
  expect(await statuses()).toEqual(['failed', 'committed', 'cancelled', 'pending'])
})
