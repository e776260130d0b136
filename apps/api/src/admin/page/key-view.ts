import type { JobQuery, KeyDetail, Operator } from '@inturn/core'
import { isUnanswered } from '@inturn/db'
import { type Content, type Html, html } from './html.ts'
import { jobTable } from './job-view.ts'
import type { View } from './layout.ts'
import type { Links } from './links.ts'
import { amount, callout, duration, facts, jobLink, keyLinks, reasonLabels, when } from './parts.ts'

const jobsPerPage = 20

export async function keyView(
  operator: Operator,
  links: Links,
  query: Pick<JobQuery, 'status' | 'cursor'> & { key: string },
): Promise<View> {
  const [detail, latest] = await Promise.all([
    operator.key(query.key),
    // While Postgres holds an old snapshot, this query may scan many dead rows and time out. The
    // rest of the page does not depend on it, so it is still shown.
    operator.jobs({ ...query, limit: jobsPerPage }).catch((error: unknown) => {
      if (!isUnanswered(error)) throw error
    }),
  ])
  const { key, backlog, oldest, paused, jobs } = detail
  const { status } = query
  const tab = (label: string, shown?: string): Html =>
    html`<a href="${links.page({ key, status: shown })}#latest" ${shown === status && html`aria-current="true"`}>${label}</a>`
  const older = latest?.next && links.page({ key, status, cursor: latest.next })

  const body = html`
    <div class="bar">
      <h1><code>${key}</code></h1>
      ${!links.isReadOnly && pauseOrResume(detail, links)}
    </div>
    ${reasonCallout(detail, links)}
    ${facts({
      'In line': amount(backlog),
      'First job joined': oldest && when(oldest.since),
      Paused: paused && when(paused.at),
      Holder: holdersOf(detail),
    })}
    <section aria-label="Front of the line">
      <h2>Front of the line</h2>
      ${jobTable(jobs, links, 'Nothing is in line.', key)}
      ${backlog > jobs.length && html`<p class="faint">And ${amount(backlog - jobs.length)} more.</p>`}
    </section>
    <section id="latest" aria-label="Latest jobs">
      <div class="bar"><h2>Latest jobs</h2>${tab('All')}${tab('Pending', 'pending')}${tab('Failed', 'failed')}</div>
      ${jobTable(latest?.jobs ?? [], links, latest ? 'No stored job matches.' : 'Loading this list took too long.', key)}
      ${older && html`<p><a href="${older}#latest">Older jobs</a></p>`}
    </section>`
  return { title: key, body }
}

function pauseOrResume({ key, paused }: KeyDetail, links: Links): Html {
  return html`<form method="post" action="${links.action(paused ? 'resume' : 'pause', { key })}">
    ${paused ? html`<button class="main">Resume</button>` : html`<button>Pause</button>`}
  </form>`
}

function reasonCallout({ reason, paused }: KeyDetail, links: Links): Html {
  const [label, tone] = reasonLabels[reason.code]
  return callout(tone, label, [
    reason.message,
    reason.keys && html` See ${keyLinks(reason.keys, links)}.`,
    paused?.jobId && html` ${jobLink(paused.jobId, links, 'See its failure')}.`,
  ])
}

function holdersOf({ holders }: KeyDetail): Content {
  if (!holders) return 'Unknown without Redis'
  if (holders.length === 0) return 'Nobody'
  return holders.map(
    ({ kind, host, pid, remainingMs }) =>
      html`${kind === 'worker' ? 'A worker' : 'A direct lease'}
        <small>Process ${pid} on ${host}. ${duration(remainingMs)} left, unless renewed.</small>`,
  )
}
