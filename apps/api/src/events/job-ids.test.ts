import { createClient } from '@inturn/client'
import { connect } from '@inturn/core'
import { eventsPath, openStomp, openStream } from '@inturn/test-support/watchers'
import { beforeAll, expect, test } from 'vitest'
import { liveApp, shareLiveApi } from '../live.fixture.ts'

const api = shareLiveApi()
const jobIds: string[] = []

beforeAll(async () => {
  for (const text of ['a', 'b']) {
    const headers = { prefer: 'wait=30', 'x-user': 'alice' }
    jobIds.push((await api.post('/mutations/say', { key: 'k', texts: [text] }, headers)).body.id)
  }
})

test('a stream carries job ids only if it asks for them', async () => {
  const dataOf = async (query: string) => {
    const { events } = await openStream(`${api.url}${eventsPath('k')}?after=0${query}`)
    return (await events.atLeast(2)).map(({ data }) => JSON.parse(data))
  }
  expect(await dataOf('&withJobId=true')).toEqual([
    { data: 'a', jobId: jobIds[0] },
    { data: 'b', jobId: jobIds[1] },
  ])
  expect(await dataOf('&withJobId=false')).toEqual(['a', 'b'])
  expect(await dataOf('')).toEqual(['a', 'b'])
  expect((await api.get('/keys/k/events?withJobId=1')).body).toMatchObject({
    status: 400,
    detail: 'withJobId takes true or false.',
  })
})

test('a subscription carries job ids only if it asks for them', async () => {
  const stomp = await openStomp(api.url)
  const read = async (headers = {}) => {
    const { messages } = await stomp.subscribe('/keys/k', { after: '0', ...headers })
    return (await messages.atLeast(2)).map(({ headers, body }) => [headers['job-id'], body])
  }
  expect(await read({ 'with-job-id': 'true' })).toEqual([
    [jobIds[0], '"a"'],
    [jobIds[1], '"b"'],
  ])
  expect(await read()).toEqual([
    [undefined, '"a"'],
    [undefined, '"b"'],
  ])
  const { receipt } = await stomp.subscribe('/keys/k', { 'with-job-id': 'yes' })
  expect(receipt.problem).toBe('invalid_request')
})

test('both clients yield job ids only if the watch asks for them', async () => {
  await using inturn = connect({ ...api.stores, app: liveApp })
  for (const client of [createClient({ url: api.url }), inturn]) {
    const first = async (options) => {
      for await (const event of client.watch('k', { after: 1, ...options })) return event
    }
    const event = { id: 2, type: 'said', data: 'b' }
    expect(await first({ withJobId: true })).toStrictEqual({ ...event, jobId: jobIds[1] })
    expect(await first({})).toStrictEqual(event)
    await expect(first({ withJobId: 'yes' })).rejects.toThrow('takes true or false')
  }
})

test("a job's id does not let another caller read or cancel the job", async () => {
  const statusOf = async (method: string, user: string) =>
    (await fetch(`${api.url}/jobs/${jobIds[0]}`, { method, headers: { 'x-user': user } })).status
  expect(await statusOf('GET', 'alice')).toBe(200)
  expect(await statusOf('GET', 'bob')).toBe(404)
  expect(await statusOf('DELETE', 'bob')).toBe(404)
})
