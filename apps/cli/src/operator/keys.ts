import type { KeyDetail, KeyQuery, KeySummary } from '@inturn/core'
import { jobTable } from './jobs.ts'
import type { Action } from './session.ts'
import { ageOf, facts, moreRemark, paragraphs, table } from './text.ts'

export const listKeys: Action = async (session, _, { by, limit, cursor }) => {
  const operator = await session.operator()
  const { keys, next } = await operator.keys({ by, limit, cursor } as KeyQuery)
  const none = by === 'paused' ? 'No key is paused.' : 'No key has jobs in line.'
  return {
    value: { keys, next },
    text: () => (keys.length > 0 ? keyTable(keys) : ''),
    remark: keys.length > 0 ? moreRemark(next) : none,
  }
}

function keyTable(keys: KeySummary[]): string {
  const rows = keys.map(({ key, backlog, oldest, paused }) => [
    key,
    backlog,
    oldest && ageOf(oldest.since),
    paused && ageOf(paused.at),
  ])
  return table([['KEY', 'BACKLOG', 'OLDEST', 'PAUSED'], ...rows])
}

function onKey(act: 'key' | 'pause' | 'resume'): Action {
  return async (session, [key]) => {
    const operator = await session.operator()
    return { value: await operator[act](key as string, session.actor), text: describeKey }
  }
}

export const showKey: Action = onKey('key')
export const pauseKey: Action = onKey('pause')
export const resumeKey: Action = onKey('resume')

function describeKey({ key, reason, backlog, oldest, paused, holders, jobs }: KeyDetail): string {
  const held = holders?.map(({ kind, pid, host }) => `${kind}, process ${pid} on ${host}`)
  return paragraphs(
    facts({
      Key: key,
      State: `${reason.code}: ${reason.message}`,
      Backlog: backlog,
      Oldest: oldest && ageOf(oldest.since),
      Paused: paused?.at,
      'Held by': held?.join('; ') || null,
    }),
    jobs.length > 0 && jobTable(jobs),
  )
}
