import type { AttemptError, JobDetail } from '@inturn/core'
import { type Content, type Html, html } from './html.ts'
import { amount, idOf, section, textBlock, when } from './parts.ts'

const maxHeadlineLength = 300

/** Renders the errors of a job's attempts, the latest first and with its stack unfolded. */
export function attemptErrors({ errors, failure }: JobDetail): Content {
  // A job that failed under an earlier release has only its last error.
  if (errors.length === 0) return failure && section('Last failure', textBlock(failure))
  const items = errors.map((error, index) => {
    const missing = error.number - 1 - (errors[index - 1]?.number ?? 0)
    return [
      attemptError(error, index === errors.length - 1),
      missing > 0 &&
        html`<p class="faint">Errors between these that were not kept: ${amount(missing)}</p>`,
    ]
  })
  return section('Failed attempts', items.reverse())
}

function attemptError(error: AttemptError, isOpen: boolean): Html {
  const { number, attempt, at, free, message, stack } = error
  const [firstLine = ''] = message.split('\n', 1)
  return html`<details class="card attempt" id="${idOf('error', String(number))}" ${isOpen && 'open'}>
    <summary><b>Attempt ${attempt}</b> <span class="faint">${when(at)}${free && ', and cost no attempt'}</span>
      <code>${firstLine.slice(0, maxHeadlineLength).toWellFormed()}${firstLine.length > maxHeadlineLength && '…'}</code></summary>
    ${textBlock(stack)}
  </details>`
}

export const attemptErrorsStyle = `
.attempt summary code { display: block; margin-top: .15rem; }
.attempt pre { margin: .6rem 0 0; background: var(--raised); box-shadow: none; }
`
