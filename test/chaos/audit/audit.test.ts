import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import type { Account, Heard, History, Operation, Request, Told } from '../history.ts'
import { audit } from './audit.ts'

const a = (cents: number, version: number): Account => ({ id: 'a', cents, version })
const b = (cents: number, version: number): Account => ({ id: 'b', cents, version })
const committed = (...result: Account[]) => ({ status: 'committed', result })
const refused = (...detail: Account[]) => ({
  status: 'rejected',
  error: { code: 'insufficient_funds', detail },
})
const failed = (code: string) => ({ status: 'failed', error: { code }, attempts: 3 })

const began = (label: string, attempt = 1) => ({ type: 'began', data: { label, attempt } })
const moved = (label: string, cents: number, version: number) => ({
  type: 'moved',
  data: { label, attempt: 1, cents, version },
})
const numbered = (events: Omit<Heard, 'id'>[]) =>
  events.map((event, index) => ({ ...event, id: index + 1 }))
const watcher = (account: string, ...events: Omit<Heard, 'id'>[]) => ({
  name: `on ${account}`,
  account,
  connections: 1,
  heard: numbered(events),
})

/** Six jobs, each accepted before the next was sent. Each has a submit and two reads. */
function soundHistory() {
  const operations: Operation[] = []
  function add(mutation: string, accounts: string[], cents: number, end: object, throws = 0) {
    const label = `job${operations.length}`
    const at = operations.length * 10
    const pending: Told = { id: label, status: 'pending', attempts: 0 }
    const read = (beganAt: number): Request => {
      const job = { ...pending, attempts: 1, ...structuredClone(end) }
      return { purpose: 'read', beganAt, endedAt: beganAt + 1, status: 200, job }
    }
    const input = { label, accounts, cents, throws, idleMs: 0, queryMs: 0 }
    const submit = { purpose: 'submit', beganAt: at, endedAt: at + 1, status: 202 } as const
    const requests = [{ ...submit, job: pending }, read(100), read(200)]
    operations.push({ mutation, input, requests })
    return operations[operations.length - 1]
  }
  const jobs = {
    deposit: add('deposit', ['a'], 10, committed(a(10, 1))),
    overdraft: add('withdraw', ['a'], 50, refused(a(10, 1))),
    transfer: add('transfer', ['a', 'b'], 4, committed(a(6, 2), b(4, 1))),
    bigTransfer: add('transfer', ['a', 'b'], 50, refused(a(6, 2), b(4, 1))),
    thrower: add('deposit', ['b'], 1, failed('handler_error'), 3),
    last: add('deposit', ['b'], 1, committed(b(5, 2))),
  }
  const history: History = {
    opening: [a(0, 0), b(0, 0)],
    operations,
    watchers: [
      watcher('a', began('job0'), moved('job0', 10, 1), began('job2'), moved('job2', 6, 2)),
      watcher('b', moved('job2', 4, 1), began('job5'), moved('job5', 5, 2)),
    ],
    closing: [a(6, 2), b(5, 2)],
    entries: [
      { position: 1, label: 'job0', account: 'a', cents: 10, version: 1 },
      { position: 2, label: 'job2', account: 'a', cents: 6, version: 2 },
      { position: 3, label: 'job2', account: 'b', cents: 4, version: 1 },
      { position: 4, label: 'job5', account: 'b', cents: 5, version: 2 },
    ],
  }
  return { ...jobs, ...history }
}

type Tamper = (history: ReturnType<typeof soundHistory>) => unknown

function findings(tamper: Tamper): string[] {
  const history = soundHistory()
  tamper(history)
  return audit(history).map(({ kind, subject }) => `${kind}: ${subject}`)
}

function retell({ requests }: Operation, change: Partial<Told>): void {
  for (const { job } of requests.slice(1)) Object.assign(job as Told, change)
}

function sendAt({ requests }: Operation, beganAt: number, endedAt = beganAt + 1): void {
  Object.assign(requests[0], { beganAt, endedAt })
}

test('a sound history passes', () => {
  expect(findings(() => {})).toEqual([])
})

test('jobs whose submits overlapped may run in either order', () => {
  expect(findings(({ last }) => sendAt(last, 15, 35))).toEqual([])
})

test('a job may take its place from a submit that was never answered', () => {
  const unanswered = { purpose: 'submit', beganAt: 0, endedAt: 1 } as const
  const retry: Tamper = ({ deposit }) => {
    sendAt(deposit, 90)
    deposit.requests.unshift(unanswered)
  }
  expect(findings(retry)).toEqual([])
})

const crimes: [what: string, finding: string, tamper: Tamper][] = [
  ['an accepted job that never ended', 'lost: job1', (h) => h.overdraft.requests.splice(1)],
  [
    'an accepted job that is later unknown',
    'lost: job0',
    (h) => Object.assign(h.deposit.requests[2], { status: 404, job: undefined }),
  ],
  [
    'a committed job whose writes are gone',
    'lost: job5',
    (h) => {
      h.entries.pop()
      h.closing[1] = b(4, 1)
    },
  ],
  ['half a transfer', 'lost: job2', (h) => h.entries.splice(2, 1)],
  [
    'a job that was applied twice',
    'doubled: job5',
    (h) => {
      h.entries.push({ position: 5, label: 'job5', account: 'b', cents: 6, version: 3 })
      h.closing[1] = b(6, 3)
    },
  ],
  ['a job with two ids', 'doubled: job0', (h) => retell(h.deposit, { id: 'other' })],
  [
    'a repeat that was taken as new',
    'doubled: job0',
    (h) => h.deposit.requests.push({ ...h.deposit.requests[0], purpose: 'repeat' }),
  ],
  ['a job that was passed by a later one', 'reordered: job5', (h) => sendAt(h.last, 15)],
  ['a refusal that came too late', 'reordered: job1', (h) => sendAt(h.overdraft, -5)],
  ['a refusal that came too early', 'reordered: job2', (h) => sendAt(h.overdraft, 25)],
  ['a wrong result', 'wrong result: job0', (h) => retell(h.deposit, committed(a(11, 1)))],
  [
    'a refusal of a job that had the funds',
    'wrong result: job1',
    (h) => Object.assign(h.overdraft.input, { cents: 10 }),
  ],
  [
    'a refusal on a balance that never was',
    'wrong result: job1',
    (h) => retell(h.overdraft, refused(a(9, 1))),
  ],
  [
    'a refusal on two balances that never held at once',
    'wrong result: job3',
    (h) => retell(h.bigTransfer, refused(a(6, 2), b(0, 0))),
  ],
  ['a wrong entry', 'wrong state: job0', (h) => Object.assign(h.entries[0], { cents: 9 })],
  ['a wrong closing balance', 'wrong state: a', (h) => Object.assign(h.closing[0], { cents: 7 })],
  [
    'a write of a failed job',
    'stray write: job4',
    (h) => h.entries.push({ position: 5, label: 'job4', account: 'b', cents: 6, version: 3 }),
  ],
  [
    'a write that nobody asked for',
    'stray write: ghost',
    (h) => h.entries.push({ ...h.entries[3], label: 'ghost' }),
  ],
  [
    'a final status that changed',
    'changed outcome: job0',
    (h) => Object.assign(h.deposit.requests[2].job as Told, failed('crashed')),
  ],
  [
    'a job that is pending again',
    'changed outcome: job0',
    (h) => Object.assign(h.deposit.requests[2], { job: h.deposit.requests[0].job }),
  ],
  [
    'a failure that was not scripted',
    'unscripted outcome: job1',
    (h) => retell(h.overdraft, failed('handler_error')),
  ],
  [
    'a scripted failure for another reason',
    'unscripted outcome: job4',
    (h) => retell(h.thrower, failed('crashed')),
  ],
  [
    'an attempt spent on a fault',
    'wrong attempts: job0',
    (h) => retell(h.deposit, { attempts: 2 }),
  ],
  [
    'other input accepted under a used idempotency key',
    'wrong answer: job0',
    (h) => h.deposit.requests.push({ ...h.deposit.requests[2], purpose: 'conflict' }),
  ],
]

test.for(crimes)('the auditor catches %s', ([, finding, tamper]) => {
  expect(findings(tamper)).toContain(finding)
})

type Rehear = (events: Omit<Heard, 'id'>[], history: ReturnType<typeof soundHistory>) => unknown

// Numbered afresh, as if the fault lay before the numbers were drawn: only the content can tell.
const eventCrimes: [what: string, kind: string, rehear: Rehear][] = [
  ['a lost event', 'lost event', (events) => events.splice(1, 1)],
  ['a lost last event', 'lost event', (events) => events.pop()],
  ['a watcher that got nothing', 'lost event', (events) => events.splice(0)],
  ['a doubled event', 'doubled event', (events) => events.push(events[1])],
  ["two jobs' events swapped", 'reordered event', (events) => events.push(...events.splice(0, 2))],
  ["one job's events swapped", 'reordered event', (events) => events.push(...events.splice(2, 1))],
  ["a refused job's event", 'undone event', (events) => events.splice(2, 0, began('job1'))],
  ["a failed job's event", 'undone event', (events) => events.push(began('job4', 3))],
  [
    'the event of an attempt that threw',
    'undone event',
    (events, { deposit }) => {
      deposit.input.throws = 1
      retell(deposit, { attempts: 2 })
      events[1].data.attempt = 2
      events.splice(1, 0, began('job0', 2))
    },
  ],
  ["another key's event", 'wrong event', (events) => events.push(began('job5'))],
  ['an event with other data', 'wrong event', (events) => events.push(moved('job2', 7, 2))],
]

test.for(eventCrimes)('the auditor catches %s, and nothing else', ([, kind, rehear]) => {
  const tamper: Tamper = (history) => {
    const [watcher] = history.watchers
    rehear(watcher.heard, history)
    watcher.heard = numbered(watcher.heard)
  }
  expect(findings(tamper)).toEqual([`${kind}: on a`])
})

test.for([[[1, 2, 4]], [[1, 2, 2]], [[2, 3, 4]]])('the auditor catches the numbers %j', ([ids]) => {
  const renumber: Tamper = ({ watchers: [, { heard }] }) => {
    for (const [index, event] of heard.entries()) event.id = ids[index]
  }
  expect(findings(renumber)).toEqual(['misnumbered event: on b'])
})

test('the auditor imports nothing of the product or the app', () => {
  const specifiers = [...readdirSync(import.meta.dirname), '../history.ts']
    .filter((file) => !file.endsWith('.test.ts'))
    .map((file) => readFileSync(join(import.meta.dirname, file), 'utf8'))
    .flatMap((source) => [...source.matchAll(/ from '(.+)'/g)].map(([, specifier]) => specifier))
  expect(specifiers.filter((name) => !/^(node:|\.\/|\.\.\/history\.ts$)/.test(name))).toEqual([])
})
