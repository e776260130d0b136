// Shows `onEnd` calls that have yet to succeed: one on its job's page, and the failing ones in a list.

import { maxListedOnEndCalls, type OnEndCallView } from '@inturn/core'
import { type Content, html } from './html.ts'
import type { Links } from './links.ts'
import { amount, callout, jobLink, section, textBlock, when } from './parts.ts'
import { table } from './table.ts'

/** A call normally runs within moments. One that has been due for this long is waiting for something. */
const overdueAfterMs = 10_000

export function onEndCallout(call: OnEndCallView): Content {
  const { failures, crashes, failure, nextRunAt } = call
  if (failures + crashes > 0) {
    const text = html`Failures: ${amount(failures)}. Worker crashes: ${amount(crashes)}. Its follow-ups are not stored until it succeeds. The next try is due ${when(nextRunAt)}.`
    return [callout('bad', 'Its onEnd call keeps failing', text), failure && textBlock(failure)]
  }
  const text = html`It became due ${when(nextRunAt)}. It needs a worker that has the mutation, its onEnd and the job's version.`
  const isOverdue = Date.now() - Date.parse(nextRunAt) > overdueAfterMs
  return isOverdue && callout('warn', 'Its onEnd call has not run yet', text)
}

export function failingCallsSection(calls: OnEndCallView[], links: Links): Content {
  if (calls.length === 0) return false
  const label = 'Failing onEnd calls'
  const rows = table({
    label,
    rows: calls,
    id: ({ jobId }) => jobId,
    empty: '',
    columns: [
      {
        heading: 'Job',
        cell: ({ jobId, mutation }) =>
          html`${jobLink(jobId, links, html`<b>${mutation}</b>`)}<small><code>${jobId}</code></small>`,
      },
      { heading: 'Error', cell: ({ failure }) => failure?.split('\n', 1)[0]?.slice(0, 500) },
      { heading: 'Failures', kind: 'number', cell: ({ failures }) => amount(failures) },
      { heading: 'Crashes', kind: 'number', cell: ({ crashes }) => amount(crashes) },
      { heading: 'Next try', kind: 'short', cell: ({ nextRunAt }) => when(nextRunAt) },
    ],
  })
  const mayBeMore = calls.length === maxListedOnEndCalls
  return section(label, [rows, mayBeMore && html`<p class="faint">There may be more.</p>`])
}
