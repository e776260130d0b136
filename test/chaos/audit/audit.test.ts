import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import type { Heard, Operation, Told } from '../history.ts'
import {
  a,
  asked,
  b,
  began,
  committed,
  entry,
  failed,
  findingsIn,
  fullHistory,
  limitedRun,
  moved,
  numbered,
  refused,
  retell,
  scheduleOf,
  sendAt,
  soundHistory,
  tickAt,
} from './histories.fixture.ts'

type Tamper = (history: ReturnType<typeof soundHistory>) => unknown

function findings(tamper: Tamper): string[] {
  const history = soundHistory()
  tamper(history)
  return findingsIn(history)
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
  [
    'an accepted job that never ended',
    'lost: job1',
    (h) => {
      h.overdraft.requests.splice(1)
      h.overdraft.records[0].status = 'pending'
    },
  ],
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
      h.entries.push(entry(5, 'job5', b(6, 3)))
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
    (h) => h.entries.push(entry(5, 'job4', b(6, 3))),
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

function increment({ counters, increments }: ReturnType<typeof soundHistory>, label: string): void {
  increments.push({ counter: 'shared', label })
  counters[0].count++
}

const counterCrimes: [what: string, finding: string, tamper: Tamper][] = [
  ['an increment that was overwritten', 'lost update: shared', (h) => h.counters[0].count--],
  [
    "an outside writer's increment that was overwritten",
    'lost update: shared',
    (h) => h.increments.push({ counter: 'shared', label: null }),
  ],
  ['an increment that nobody made', 'wrong state: shared', (h) => h.counters[0].count++],
  [
    'a committed job whose increment is gone with its record',
    'lost: job5',
    (h) => {
      h.increments.pop()
      h.counters[0].count--
    },
  ],
  ['an increment that was made twice', 'doubled: job0', (h) => increment(h, 'job0')],
  ["a refused job's increment", 'stray write: job1', (h) => increment(h, 'job1')],
  ['an increment by a job without a counter', 'stray write: job2', (h) => increment(h, 'job2')],
  ['an increment by an unknown job', 'stray write: ghost', (h) => increment(h, 'ghost')],
]

test.for(counterCrimes)('the auditor catches %s, and nothing else', ([, finding, tamper]) => {
  expect(findings(tamper)).toEqual([finding])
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

type Full = ReturnType<typeof fullHistory>
type Doctor = (history: Full) => unknown

function fullFindings(doctor: Doctor): string[] {
  const history = fullHistory()
  doctor(history)
  return [...new Set(findingsIn(history))]
}

const record = ({ input, records }: Operation, more = {}) =>
  records.push({ id: input.label, status: 'cancelled', attempts: 0, version: 1, ...more })
const run = (h: Full, label: string, jobId = label) =>
  h.effectRuns.push({ label, jobId, ranAt: 499 })
const runsOf = (h: Full, label: string) => h.effectRuns.filter((it) => it.label === label)

function unrecord(h: Full, job: Operation): void {
  job.records = []
  h.effectRuns = h.effectRuns.filter(({ label }) => label !== job.input.label)
}

function runAt(h: Full, job: Operation, ranAt: number): void {
  runsOf(h, job.input.label)[0].ranAt = ranAt
  retell(job, { result: { ranAt } })
}

const allowed: [what: string, doctor: Doctor][] = [
  ['a sound history with every kind of job', () => {}],
  [
    'a job that a 429 followed, if an earlier submit went unanswered',
    (h) => {
      h.crowdedOut.requests.unshift(asked('submit', 290))
      record(h.crowdedOut, { status: 'expired' })
      h.crowdedOut.expiresInMs = 1
      h.endNotices.push({ jobId: 'crowdedOut', jobStatus: 'expired', status: 'committed' })
    },
  ],
  ['a cancel that won unanswered', (h) => h.cancelled.requests.splice(3, 1, asked('cancel', 310))],
  [
    'a run of an effect that an operator cancelled',
    (h) => {
      h.cancelled.requests[3].purpose = 'operator cancel'
      run(h, 'cancelled')
    },
  ],
  [
    'a job that was running when its key was paused',
    (h) => {
      sendAt(h.held, 390)
      runAt(h, h.held, 420)
    },
  ],
]

test.for(allowed)('the auditor allows %s', ([, doctor]) => {
  expect(fullFindings(doctor)).toEqual([])
})

const laterCrimes: [what: string, finding: string, doctor: Doctor][] = [
  ['a lost follow-up', 'lost: sequel', (h) => unrecord(h, h.sequel)],
  ['a doubled follow-up', 'doubled: sequel', (h) => h.sequel.records.push(h.sequel.records[0])],
  ["a refused job's follow-up", 'stray job: undone', (h) => record(h.undone)],
  [
    'the follow-up of a run that lost its lease',
    'wrong follow-up: sequel',
    (h) => Object.assign(h.sequel.records[0], { parentRanAt: 63.25 }),
  ],
  [
    'a follow-up that was passed by a job sent after its parent ended',
    'reordered: sequel',
    (h) => {
      h.sequel.input.accounts = ['a']
      runAt(h, h.sequel, 470)
    },
  ],
  [
    'an effect that never ran',
    'effect not run: joined',
    (h) => runsOf(h, 'joined').map((it) => Object.assign(it, { label: '' })),
  ],
  [
    'a result of no run',
    'effect not run: joined',
    (h) => retell(h.joined, { result: { ranAt: 311 } }),
  ],
  [
    'an attempt without a run',
    'effect not run: joined',
    (h) => {
      h.joined.input.throws = 1
      retell(h.joined, { attempts: 2 })
    },
  ],
  ['a run under another id', 'stray effect: joined', (h) => run(h, 'joined', 'other')],
  ['a run of a cancelled effect', 'stray effect: cancelled', (h) => run(h, 'cancelled')],
  ['a run of an expired effect', 'stray effect: expired', (h) => run(h, 'expired')],
  ['a run of an effect that was undone', 'stray effect: undone', (h) => run(h, 'undone')],
  ['an effect that a later job passed', 'reordered: notice', (h) => runAt(h, h.notice, 65)],
  [
    "an effect's outcome that was stored again",
    'changed outcome: notice',
    (h) => Object.assign(h.notice.records[0], { result: { ranAt: 63.25 } }),
  ],
  ['a job that outlived a rollback', 'stray job: rolledBack', (h) => record(h.rolledBack)],
  ['a commit without its job', 'lost: rolledBack', (h) => h.receipts.push('rolledBack')],
  ['a 429 that recorded a job', 'stray job: crowdedOut', (h) => record(h.crowdedOut)],
  [
    'a 429 for a repeat',
    'wrong answer: held',
    (h) => h.held.requests.push(asked('repeat', 420, 429)),
  ],
  ['a delayed job that ran early', 'too early: delayed', (h) => runAt(h, h.delayed, 339)],
  [
    'a delayed job that never ran',
    'lost: delayed',
    (h) => {
      h.delayed.requests.splice(1)
      h.delayed.records[0].status = 'pending'
    },
  ],
  ['an early expiry', 'too early: expired', (h) => Object.assign(h.expired, { expiresInMs: 102 })],
  ['an expiry unasked', 'unscripted outcome: expired', (h) => delete h.expired.expiresInMs],
  [
    'an expiry after an attempt',
    'wrong attempts: expired',
    (h) => retell(h.expired, { attempts: 1 }),
  ],
  ['a start after the expiry', 'too late: held', (h) => Object.assign(h.held, { expiresInMs: 5 })],
  ['a write of an expired job', 'stray write: job5', (h) => retell(h.last, { status: 'expired' })],
  [
    'a write of a cancelled job',
    'stray write: job5',
    (h) => retell(h.last, { status: 'cancelled' }),
  ],
  [
    'a cancel that won against a commit',
    'wrong cancel: notice',
    (h) => Object.assign(h.notice.requests[3], { status: 200 }),
  ],
  [
    'a cancel that lost and took effect',
    'wrong cancel: cancelled',
    (h) => h.cancelled.requests.splice(3, 1, asked('cancel', 310, 409)),
  ],
  ['a run on a paused key', 'ran while paused: held', (h) => runAt(h, h.held, 449)],
  [
    'a refusal on a paused key',
    'ran while paused: job1',
    (h) => Object.assign(h.pauses[0], { since: 5, until: 120 }),
  ],
  ['a retry that made two jobs', 'doubled: retried', (h) => record(h.retried, { id: 'other' })],
  [
    'a retry that was new twice',
    'doubled: retried',
    (h) => h.retried.requests.push(h.retried.requests[0]),
  ],
  [
    'a new job on an old worker',
    'misread: job0',
    (h) => Object.assign(h.deposit.records[0], { version: 2 }),
  ],
  ['a scrape that fails with Postgres', 'unanswered: api-1', (h) => delete h.probes[0].status],
  [
    'a read of /admin that fails with Redis',
    'unanswered: api-2',
    (h) => Object.assign(h.outages[0], { kind: 'redis-frozen', victim: 'redis' }),
  ],
  [
    'a read of /admin that fails long after a fault',
    'unanswered: api-2',
    (h) => Object.assign(h.probes[1], { beganAt: 4_000, endedAt: 4_001 }),
  ],
  ['a 500 from /admin', 'wrong answer: api-2', (h) => Object.assign(h.probes[1], { status: 500 })],
  [
    'a job that was pruned early',
    'pruned early: delayed',
    (h) => Object.assign(h.delayed.records[0], { keptMs: 149 }),
  ],
  [
    'a pending job that was pruned',
    'pruned early: delayed',
    (h) => Object.assign(h.delayed.records[0], { status: 'pending' }),
  ],
  [
    'a 404 within the retention',
    'lost: delayed',
    (h) => h.delayed.requests.push(asked('read', 440, 404)),
  ],
  [
    'a 404 for a job that is kept',
    'lost: held',
    (h) => h.held.requests.push(asked('read', 900, 404)),
  ],
  [
    'an event that was pruned early',
    'pruned early: events',
    (h) => Object.assign(h.pruning.events, { leastKeptMs: 149 }),
  ],
  [
    'a stale fence that was let in',
    'stale fence: effect:1',
    (h) => Object.assign(h.pruning.staleFences[0], { admitted: true }),
  ],
]

test.for(laterCrimes)('the auditor catches %s', ([, finding, doctor]) => {
  expect(fullFindings(doctor)).toContain(finding)
})

/** Gives the static schedule, or that of job0, other ticks. */
const tickStatic = (h: Full, ...seconds: number[]) =>
  h.schedules.splice(0, 1, scheduleOf('static', 500, ...seconds.map((second) => second * 1_000)))
const tickJob0 = (h: Full, ...seconds: number[]) =>
  h.schedules.splice(1, 1, scheduleOf('job0', 0, ...seconds.map((second) => second * 1_000)))
const changeTick = (h: Full, index: number, change: object) =>
  Object.assign(h.schedules[0].ticks[index], change)

const scheduleCrimes: [what: string, finding: string, doctor: Doctor][] = [
  ['a lost first tick', 'lost tick: static', (h) => tickStatic(h, 4, 6, 8, 10)],
  ['a lost tick', 'lost tick: static', (h) => tickStatic(h, 2, 6, 8, 10)],
  ['a lost last tick', 'lost tick: static', (h) => tickStatic(h, 2, 4, 6, 8)],
  ['a static schedule that a failure stopped', 'lost tick: static', (h) => tickStatic(h, 2, 4, 6)],
  ['a static schedule that was never defined', 'lost tick: static', (h) => h.schedules.shift()],
  ["a handler's schedule that a failure stopped", 'lost tick: job0', (h) => tickJob0(h, 1, 2, 3)],
  ["a handler's schedule that never ticked", 'lost tick: job0', (h) => tickJob0(h)],
  ['a committed job without its schedule', 'lost tick: job0', (h) => h.schedules.pop()],
  [
    'a tick that never ended',
    'lost tick: static',
    (h) => h.schedules[0].ticks.push({ ...tickAt(12_000), status: 'pending', endedAt: null }),
  ],
  [
    'a tick that became two jobs',
    'doubled tick: static',
    (h) => {
      tickStatic(h, 2, 4, 4, 6, 8, 10)
      changeTick(h, 2, { recordedAt: 4_030, endedAt: 4_040 })
    },
  ],
  [
    'two ticks that were swapped',
    'reordered tick: static',
    (h) => {
      tickStatic(h, 4, 2, 6, 8, 10)
      changeTick(h, 1, { recordedAt: 4_030, endedAt: 4_040 })
    },
  ],
  ['ticks that overlap', 'overlapping ticks: static', (h) => changeTick(h, 0, { endedAt: 4_011 })],
  ['an early tick', 'too early: static', (h) => changeTick(h, 1, { recordedAt: 3_999 })],
  ['a tick after the removal', 'stray tick: job0', (h) => tickJob0(h, 1, 2, 3, 4, 5)],
  [
    "a refused job's schedule",
    'stray schedule: job1',
    (h) => h.schedules.push(scheduleOf('job1', 0, 1_000)),
  ],
  [
    'a tick that ended against its script',
    'unscripted outcome: static',
    (h) => changeTick(h, 2, { status: 'expired' }),
  ],
  [
    'a tick that spent an attempt on a fault',
    'wrong attempts: static',
    (h) => changeTick(h, 0, { attempts: 2 }),
  ],
  ['a tick that wrote twice', 'wrong tick write: job0', (h) => h.schedules[1].written.push(4_000)],
  ['a tick whose write is gone', 'wrong tick write: job0', (h) => h.schedules[1].written.pop()],
  [
    'a write of a failed tick',
    'wrong tick write: job0',
    (h) => h.schedules[1].written.splice(2, 0, 3_000),
  ],
  [
    'writes of ticks out of order',
    'wrong tick write: job0',
    (h) => h.schedules[1].written.reverse(),
  ],
]

const noticeOf = (h: Full, id: string) => h.endNotices.filter(({ jobId }) => jobId === id)[0]

const onEndCrimes: [what: string, finding: string, doctor: Doctor][] = [
  [
    'two follow-ups from one onEnd',
    'doubled onEnd: expired',
    (h) => h.endNotices.push(noticeOf(h, 'expired')),
  ],
  [
    'an onEnd that was told another status',
    'wrong onEnd: cancelled',
    (h) => Object.assign(noticeOf(h, 'cancelled'), { jobStatus: 'committed' }),
  ],
  [
    'a follow-up from onEnd that never ran',
    'lost onEnd: joined',
    (h) => Object.assign(noticeOf(h, 'joined'), { status: 'pending' }),
  ],
  [
    'an onEnd of a job that was rolled back',
    'stray onEnd: rolledBack',
    (h) => h.endNotices.push({ ...noticeOf(h, 'joined'), jobId: 'rolledBack' }),
  ],
  ...['delayed', 'cancelled', 'expired'].map((id): [string, string, Doctor] => [
    `the ${id} job without its onEnd`,
    `lost onEnd: ${id}`,
    (h) => h.endNotices.splice(h.endNotices.indexOf(noticeOf(h, id)), 1),
  ]),
  [
    'a refused job without its onEnd',
    'lost onEnd: job3',
    (h) => Object.assign(h.bigTransfer, { mutation: 'wire' }),
  ],
  [
    'a failed job without its onEnd',
    'lost onEnd: job4',
    (h) => Object.assign(h.thrower, { mutation: 'reward' }),
  ],
]

const exceedConcurrency = (h: Full) => h.limitedRuns.push(limitedRun('ping', 1_250, 1_260))
const exceedRate = (h: Full) => h.limitedRuns.push(limitedRun('bonus', 1_040, 1_050))
const strike = (h: Full, kind: string, beganAt: number) =>
  h.outages.push({ kind, victim: kind.split('-')[0], beganAt, endedAt: beganAt + 10 })

const limitCrimes: [what: string, finding: string, doctor: Doctor][] = [
  ['three runs under a concurrency of two', 'over concurrency: ping-1250', exceedConcurrency],
  [
    'two runs under a concurrency of one',
    'over concurrency: bonus-1390',
    (h) => h.limitedRuns.push(limitedRun('bonus', 1_390, 1_395)),
  ],
  ['three starts under a rate of two', 'over rate: bonus-1040', exceedRate],
  ...(
    [
      ['long after Redis was emptied', 'redis-flushed', 200],
      ['before Redis was emptied', 'redis-flushed', 1_255],
      ['while Redis kept its data', 'redis-frozen', 1_200],
      ['after a worker was killed', 'worker-sigkill', 1_200],
    ] as const
  ).map(([when, kind, at]): [string, string, Doctor] => [
    `too many runs ${when}`,
    'over concurrency: ping-1250',
    (h) => [exceedConcurrency(h), strike(h, kind, at)],
  ]),
  [
    'a job that waits for its limit for ever',
    'lost: retried',
    (h) => {
      h.retried.requests.splice(1)
      h.retried.records[0].status = 'pending'
      h.effectRuns = h.effectRuns.filter(({ label }) => label !== 'retried')
      h.endNotices.splice(h.endNotices.indexOf(noticeOf(h, 'retried')), 1)
    },
  ],
]

test.for([...scheduleCrimes, ...onEndCrimes, ...limitCrimes])(
  'the auditor catches %s, and nothing else',
  ([, finding, doctor]) => {
    expect(fullFindings(doctor)).toEqual([finding])
  },
)

test('the auditor allows limits to be exceeded just after Redis was emptied', () => {
  const doctor: Doctor = (h) => [
    exceedConcurrency(h),
    exceedRate(h),
    strike(h, 'redis-flushed', 1_030),
  ]
  expect(fullFindings(doctor)).toEqual([])
})

test('the auditor imports nothing of the product or the app', () => {
  const specifiers = [...readdirSync(import.meta.dirname), '../history.ts']
    .filter((file) => !file.endsWith('.test.ts'))
    .map((file) => readFileSync(join(import.meta.dirname, file), 'utf8'))
    .flatMap((source) => [...source.matchAll(/ from '(.+)'/g)].map(([, specifier]) => specifier))
  expect(specifiers.filter((name) => !/^(node:|\.\/|\.\.\/history\.ts$)/.test(name))).toEqual([])
})
