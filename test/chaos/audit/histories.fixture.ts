import type {
  Account,
  Entry,
  Heard,
  History,
  Input,
  LimitedRun,
  Operation,
  Pruning,
  Request,
  Schedule,
  Tick,
  Told,
} from '../history.ts'
import { audit } from './audit.ts'

export const a = (cents: number, version: number): Account => ({ id: 'a', cents, version })
export const b = (cents: number, version: number): Account => ({ id: 'b', cents, version })
export const committed = (...result: Account[]) => ({ status: 'committed', result })
export const refused = (...detail: Account[]) => ({
  status: 'rejected',
  error: { code: 'insufficient_funds', detail },
})
export const failed = (code: string) => ({ status: 'failed', error: { code }, attempts: 3 })

export const began = (label: string, attempt = 1) => ({ type: 'began', data: { label, attempt } })
export const moved = (label: string, cents: number, version: number) => ({
  type: 'moved',
  data: { label, attempt: 1, cents, version },
})
export const numbered = (events: Omit<Heard, 'id'>[]) =>
  events.map((event, index) => ({ ...event, id: index + 1 }))
const watcher = (account: string, ...events: Omit<Heard, 'id'>[]) => ({
  name: `on ${account}`,
  account,
  connections: 1,
  heard: numbered(events),
})

/** A job that was sent at this time. It has a submit, two reads and a record. */
export function jobOf(
  label: string,
  mutation: string,
  script: Partial<Input>,
  at: number,
  end: object,
) {
  const pending: Told = { id: label, status: 'pending', attempts: 0 }
  const ended = () => ({ ...pending, attempts: 1, ...structuredClone(end) })
  const read = (beganAt: number): Request => ({ ...asked('read', beganAt, 200), job: ended() })
  const operation: Operation = {
    mutation,
    input: { label, accounts: [], cents: 1, throws: 0, idleMs: 0, queryMs: 0, ...script },
    origin: 'client',
    requests: [{ ...asked('submit', at, 202), job: pending }, read(at + 100), read(at + 200)],
    records: [{ ...ended(), version: 1 }],
  }
  return operation
}

export function asked(purpose: Request['purpose'], beganAt: number, status?: number): Request {
  return { purpose, beganAt, endedAt: beganAt + 1, status }
}

export const entry = (position: number, label: string, { id, ...state }: Account): Entry => ({
  position,
  label,
  account: id,
  ...state,
  ranAt: 60 + position,
  release: 1,
})

export function tickAt(dueAt: number): Tick {
  const end =
    dueAt % 3_000 === 0 ? { status: 'failed', attempts: 2 } : { status: 'committed', attempts: 1 }
  return { dueAt, recordedAt: dueAt + 10, endedAt: dueAt + 20, ...end }
}

/** A schedule whose ticks were due at these times, and ran as they should. */
export function scheduleOf(id: string, definedAt: number, ...dueTimes: number[]): Schedule {
  const ticks = dueTimes.map(tickAt)
  const written = ticks.filter(({ status }) => status === 'committed').map(({ dueAt }) => dueAt)
  return { id, definedAt, ticks, written }
}

export function limitedRun(
  mutation: string,
  beganAt: number,
  endedAt: number,
  cents = 1,
): LimitedRun {
  return { mutation, label: `${mutation}-${beganAt}`, cents, beganAt, endedAt }
}

/** Six jobs, each accepted before the next was sent. */
export function soundHistory() {
  const operations: Operation[] = []
  function add(mutation: string, accounts: string[], cents: number, end: object, throws = 0) {
    const { length } = operations
    operations.push(jobOf(`job${length}`, mutation, { accounts, cents, throws }, length * 10, end))
    return operations[length]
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
      entry(1, 'job0', a(10, 1)),
      entry(2, 'job2', a(6, 2)),
      entry(3, 'job2', b(4, 1)),
      entry(4, 'job5', b(5, 2)),
    ],
    ...{ receipts: [], effectRuns: [], pauses: [], probes: [], outages: [] },
    ...{ limitedRuns: [], endNotices: [] },
    schedules: [scheduleOf('static', 500, 2_000, 4_000, 6_000, 8_000, 10_000)],
    tickedUntil: 11_000,
    counters: [{ id: 'shared', count: 3 }],
    increments: ['job0', null, 'job5'].map((label) => ({ counter: 'shared', label })),
  }
  for (const job of [jobs.deposit, jobs.overdraft, jobs.last]) job.input.counter = 'shared'
  return { ...jobs, ...history }
}

export function findingsIn(history: History): string[] {
  return audit(history).map(({ kind, subject }) => `${kind}: ${subject}`)
}

export function retell({ requests, records }: Operation, change: Partial<Told>): void {
  for (const { job } of requests.slice(1)) Object.assign(job ?? {}, change)
  Object.assign(records[0], change)
}

export function sendAt({ requests }: Operation, beganAt: number, endedAt = beganAt + 1): void {
  Object.assign(requests[0], { beganAt, endedAt })
}

/** After the six, one job for each rule that they leave idle. */
export function fullHistory() {
  const history = soundHistory()
  function add(job: Operation, more: Partial<Operation> = {}) {
    history.operations.push(Object.assign(job, more))
    return job
  }
  function effect(label: string, at: number, ranAt: number, accounts: string[] = []) {
    history.effectRuns.push({ label, jobId: label, ranAt })
    const end = { status: 'committed', result: { ranAt } }
    return jobOf(label, accounts.length > 0 ? 'notify' : 'ping', { accounts }, at, end)
  }
  const unrun = (label: string, status: string) =>
    jobOf(label, 'ping', {}, 300, { status, attempts: 0 })
  const absent = (label: string, ...requests: Request[]) =>
    Object.assign(unrun(label, 'pending'), { requests, records: [] })

  const jobs = {
    notice: add(effect('notice', 45, 63.5, ['b'])),
    sequel: add(effect('sequel', 0, 70), { origin: 'follow-up', parent: 'notice', requests: [] }),
    undone: add(absent('undone'), { origin: 'follow-up', parent: 'job1' }),
    joined: add(effect('joined', 300, 310), { origin: 'transaction' }),
    rolledBack: add(absent('rolledBack', asked('transaction', 300, 409)), {
      origin: 'transaction',
    }),
    crowdedOut: add(absent('crowdedOut', asked('submit', 300, 429))),
    delayed: add(effect('delayed', 300, 350), { delayMs: 40 }),
    expired: add(unrun('expired', 'expired'), { expiresInMs: 50 }),
    cancelled: add(unrun('cancelled', 'cancelled')),
    held: add(effect('held', 410, 460, ['a'])),
    retried: add(effect('retried', 300, 310), { origin: 'retry' }),
  }
  jobs.sequel.records[0].parentRanAt = 63.5
  jobs.joined.requests[0].purpose = 'transaction'
  jobs.retried.requests[0].purpose = 'retry'
  jobs.cancelled.requests.push({ ...jobs.cancelled.requests[2], purpose: 'cancel' })
  jobs.notice.requests.push(asked('cancel', 70, 409))
  // A run that lost its lease.
  history.effectRuns.push({ label: 'notice', jobId: 'notice', ranAt: 63.25 })
  history.receipts.push('joined')
  history.pauses.push({ accounts: ['a'], by: 'operator', since: 400, until: 450 })
  history.outages.push({ kind: 'postgres-crashed', victim: 'postgres', beganAt: 0, endedAt: 10 })
  history.probes.push(
    { member: 'api-1', path: '/metrics', beganAt: 5, endedAt: 6, status: 200 },
    { member: 'api-2', path: '/admin/jobs', beganAt: 5, endedAt: 6, status: 503 },
  )
  history.deposit.input.commits = 3
  history.overdraft.input.commits = 1
  history.schedules.push(scheduleOf('job0', 0, 1_000, 2_000, 3_000, 4_000))
  for (const { mutation, records } of history.operations) {
    if (mutation !== 'ping' || !records[0]) continue
    const [{ id, status }] = records
    history.endNotices.push({ jobId: id, jobStatus: status, status: 'committed' })
  }
  // Each limit is full, and none is exceeded.
  history.limitedRuns.push(
    limitedRun('ping', 1_000, 1_500),
    limitedRun('ping', 1_100, 1_300),
    limitedRun('ping', 1_200, 1_400, 2),
    limitedRun('ping', 1_301, 1_400),
    limitedRun('bonus', 1_000, 1_010),
    limitedRun('bonus', 1_020, 1_030),
    limitedRun('bonus', 1_270, 1_400),
  )
  const pruning: Pruning = {
    retentionMs: 150,
    events: { count: 1, leastKeptMs: 151 },
    staleFences: [{ key: 'effect:1', admitted: false }],
  }
  jobs.delayed.records[0].keptMs = 150
  jobs.delayed.requests[2] = asked('read', 600, 404)
  return { ...history, ...jobs, pruning }
}
