import { printable } from '@inturn/common'
import { forget } from '@inturn/core'
import { type Action, wrongUsage } from './session.ts'
import { counted, paragraphs } from './text.ts'

export const forgetData: Action = async (session, _, { caller, key }) => {
  if ((caller === undefined) === (key === undefined)) {
    throw wrongUsage('Give either --caller or --key.')
  }
  // An empty id is probably an unset shell variable, and would match every anonymous job.
  if (caller === '') throw wrongUsage('--caller is empty. Forget anonymous jobs by their --key.')
  const subject = caller === undefined ? { key: key as string } : { caller }
  const forgotten = await forget(await session.database(), subject, session.actor)
  const { jobs, repeats, events, pending, schedules } = forgotten
  return {
    value: forgotten,
    text: () =>
      paragraphs(
        `Blanked ${counted(jobs, 'job')}, ${counted(repeats, 'repeat')} and ${counted(events, 'event')}.`,
        pending > 0 &&
          `Left ${counted(pending, 'pending job')}. Cancel or wait, and then run this again.`,
        schedules.length > 0 &&
          `Left ${counted(schedules.length, 'schedule')}, whose ticks will store more data. Remove each with \`inturn schedules remove\`:\n${schedules.map(printable).join('\n')}`,
      ),
  }
}
