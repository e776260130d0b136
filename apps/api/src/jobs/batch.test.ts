import { expect, test } from 'vitest'
import { startApi } from '../api.fixture.ts'

const echo = (input: unknown, more = {}) => ({ mutation: 'echo', input, ...more })

test('a bad item is its own problem, and the rest are queued in array order', async () => {
  await using api = await startApi()
  const items: [item: unknown, answer: string][] = [
    [echo('first', { idempotencyKey: 'k' }), 'pending'],
    [{ mutation: 'write', input: {} }, 'invalid_input'],
    [{ mutation: 'settle', input: { on: 'a' } }, 'unknown_mutation'],
    [{ mutation: 'guarded', input: { on: 'broken' } }, 'internal_error'],
    [echo(null, { idempotencyKey: null }), 'pending'],
    [{ mutation: 'echo' }, 'invalid_request'],
    [echo(1, { delay: 5 }), 'invalid_request'],
    [null, 'invalid_request'],
    [echo({ id: 2 ** 60 }), 'invalid_input'],
    [echo('other', { idempotencyKey: 'k' }), 'idempotency_key_reused'],
    [echo('last'), 'pending'],
    [echo('first', { idempotencyKey: 'k' }), 'pending'],
  ]
  const { status, headers, body } = await api.post('/mutations', {
    jobs: items.map(([item]) => item),
  })
  expect(status).toBe(202)
  expect(headers.get('cache-control')).toBe('no-store')
  const answers = body.jobs.map(({ code, status }: Record<string, string>) => code ?? status)
  expect(answers).toEqual(items.map(([, answer]) => answer))
  expect(body.jobs.at(-1).id).toBe(body.jobs[0].id)
  expect(await api.recorded()).toEqual(['first', null, 'last'])
})

test('a batch takes 1 000 jobs, and one that is malformed as a whole records nothing', async () => {
  await using api = await startApi()
  const numbers = Array.from({ length: 1_000 }, (_, index) => index)
  const jobs = numbers.map((number) => echo(number))
  const tooMany = await api.post('/mutations', { jobs: [...jobs, echo(0)] })
  expect(tooMany.body).toMatchObject({ status: 413, detail: expect.stringContaining('1000') })
  const bare = await api.post('/mutations', jobs)
  expect(bare.body).toMatchObject({ status: 400, detail: expect.stringContaining('"jobs"') })
  const keyed = await api.post('/mutations', { jobs }, { 'idempotency-key': 'k' })
  expect(keyed.body).toMatchObject({ status: 400, code: 'invalid_idempotency_key' })
  expect(await api.recorded()).toEqual([])

  expect((await api.post('/mutations', { jobs })).status).toBe(202)
  expect(await api.recorded()).toEqual(numbers)
})
