import { type BulkRequest, type BulkView, jobFilterNames } from '@inturn/core'
import { type Action, type Report, type Session, wrongUsage } from './session.ts'
import { counted, facts } from './text.ts'

function countFor(action: BulkView['action']): Action {
  return async (session, _, flags) => {
    const filter = Object.entries(flags).filter(([name]) =>
      jobFilterNames.some((it) => it === name),
    )
    if (filter.length > 0 === Boolean(flags.all)) throw wrongUsage('Give either filters or --all.')
    const run = await countJobs(session, { ...Object.fromEntries(filter), action })
    if (run.total === 0) return reportOn(run, 'No job matches.')
    if (flags.yes) return reportOn(await startAndWait(session, run.id))
    const remark = `Nothing has changed. To ${action} ${counted(run.total, 'job')}, run: inturn bulk start ${run.id}`
    return reportOn(run, remark)
  }
}

export const countRetries: Action = countFor('retry')
export const countCancels: Action = countFor('cancel')

export const startRun: Action = async (session, [id]) =>
  reportOn(await startAndWait(session, id as string))

export const showRun: Action = async (session, [id]) =>
  reportOn(await (await session.operator()).bulk.get(id as string))

export const stopRun: Action = async (session, [id]) =>
  reportOn(await (await session.operator()).bulk.stop(id as string, session.actor))

export async function countJobs(session: Session, request: BulkRequest): Promise<BulkView> {
  const { bulk } = await session.operator()
  return await bulk.wait((await bulk.count(request)).id)
}

/** Starts a run and waits for its end. On a terminal, it shows the progress meanwhile. */
export async function startAndWait(session: Session, id: string): Promise<BulkView> {
  const { bulk } = await session.operator()
  const { stderr } = process
  const { status } = await bulk.start(id, session.actor)
  if (status !== 'running' || !stderr.isTTY) return await bulk.wait(id)
  stderr.write(`The run goes on without this command. To stop it, run: inturn bulk stop ${id}\n`)
  return await bulk
    .wait(id, ({ done, skipped, total }) => stderr.write(`\r${done + skipped} of ${total}`))
    .finally(() => stderr.write('\n'))
}

function reportOn(run: BulkView, remark?: string): Report {
  const { id, action, filter, status, total, done, skipped, startedAt } = run
  const text = (): string =>
    facts({
      Run: id,
      Action: action,
      Filter: filter ? JSON.stringify(filter) : 'forgotten',
      Status: run.stalled ? `${status}, but stalled` : status,
      Counted: total,
      Done: startedAt && done,
      Skipped: startedAt && skipped,
    })
  return { value: run, text, remark }
}
