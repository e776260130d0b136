import type { JobSummary } from '@inturn/core'
import { actionButton } from './forms.ts'
import type { Content } from './html.ts'
import type { Links } from './links.ts'

/** Renders Dismiss for an open failure, and Restore for a dismissed one. */
export function dismissButton({ id, failureState }: JobSummary, links: Links): Content {
  const query = { job: id }
  if (failureState === 'open')
    return actionButton(links, { action: 'dismiss', query, label: 'Dismiss' })
  return (
    failureState === 'dismissed' &&
    actionButton(links, { action: 'restore', query, label: 'Restore' })
  )
}
