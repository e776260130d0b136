import type { EndNotice, History } from '../history.ts'
import { hasOnEnd } from './model.ts'
import type { Report } from './violation.ts'

/** Each job of a mutation with `onEnd` has one follow-up, which says how it ended. No other job has. */
export function auditOnEnd({ operations, endNotices }: History, report: Report): void {
  const noticesByJob = new Map<string, EndNotice[]>()
  for (const notice of endNotices) {
    noticesByJob.set(notice.jobId, [...(noticesByJob.get(notice.jobId) ?? []), notice])
  }

  for (const { input, records } of operations.filter(hasOnEnd)) {
    for (const { id, status } of records.filter((record) => record.status !== 'pending')) {
      const notices = noticesByJob.get(id) ?? []
      noticesByJob.delete(id)
      const detail = `it ended ${status}, and has ${notices.length} follow-ups from onEnd`
      if (notices.length === 0) report('lost onEnd', input.label, detail)
      if (notices.length > 1) report('doubled onEnd', input.label, detail)
      for (const notice of notices) {
        if (notice.jobStatus !== status) {
          report('wrong onEnd', input.label, `it ended ${status}, and not ${notice.jobStatus}`)
        }
        if (notice.status !== 'committed') {
          report('lost onEnd', input.label, `its follow-up is ${notice.status}`)
        }
      }
    }
  }
  for (const id of noticesByJob.keys()) {
    report('stray onEnd', id, 'no job that has an onEnd ended with this id')
  }
}
