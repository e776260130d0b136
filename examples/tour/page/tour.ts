import { type FinalJob, GaveUpError, ProblemError, type Ticket } from 'inturn/client'
import { element, find } from '../../pages/dom.ts'
import { ignoreDoubleClicks } from '../../pages/double-clicks.ts'
import { type Demo, demos, inturn, type Stage } from './demos.ts'

type Ended = FinalJob<unknown, { code: string }>
type Sent = { tile: HTMLElement; ticket: Ticket<Ended> }

const showPlacesForMs = 2_000

ignoreDoubleClicks()
for (const [id, demo] of Object.entries(demos)) {
  const section = find(`#${id}`)
  const button = find('button', section)
  const ending = find('.ending', section)
  layTiles(section, demo)

  button.addEventListener('click', async () => {
    // Not `disabled`, which would take the focus from whoever uses a keyboard.
    if (button.ariaDisabled) return
    button.ariaDisabled = 'true'
    ending.replaceChildren()
    try {
      const { figure, summary } = await run(demo, layTiles(section, demo))
      ending.append(element('strong', '', figure), element('p', 'faint', summary))
    } catch (error) {
      ending.append(explain(error as Error))
    }
    button.ariaDisabled = null
  })
}

function explain(error: Error): string {
  // `fetch` throws a TypeError when it gets no answer.
  return error instanceof GaveUpError || error instanceof TypeError
    ? 'We can’t reach the server. Check that it is running, and try again.'
    : `That did not finish. ${error.message}`
}

/** One for each request. */
function layTiles(section: HTMLElement, { requests }: Demo): HTMLElement[] {
  const tiles = Array.from({ length: requests }, () => element('li', ''))
  for (const tile of tiles) tile.dataset.status = 'unsent'
  find('.jobs', section).replaceChildren(...tiles)
  return tiles
}

async function run(demo: Demo, tiles: HTMLElement[]): Promise<{ figure: string; summary: string }> {
  const staged = await inturn.call('setStage', {})
  if (staged.status !== 'committed') throw new Error(`Setting the stage ended ${staged.status}.`)
  const stage = staged.result
  const hold = await demo.holdLine?.(stage)
  // All are sent before any is awaited: six long polls would take every connection that a browser allows.
  const sent = await Promise.all(tiles.map((tile, index) => send(demo, stage, tile, index)))
  if (hold) await showPlaces(sent, hold)
  const jobs = await Promise.all(sent.map((request) => follow(demo, request)))
  return { figure: await demo.figure(stage), summary: summarize(jobs) }
}

async function send(demo: Demo, stage: Stage, tile: HTMLElement, index: number): Promise<Sent> {
  tile.dataset.status = 'sent'
  const ticket = await demo.submit(stage, index)
  tile.dataset.status = 'pending'
  return { tile, ticket }
}

/** Shows each request's place while the line stands still, and then lets the line move. */
async function showPlaces(sent: Sent[], hold: Ticket<FinalJob<unknown, unknown>>): Promise<void> {
  const places = await Promise.all(
    sent.map(async ({ tile, ticket }) => ({ tile, job: await ticket.status() })),
  )
  try {
    // If the hold has run out, the line moved between the reads, and the places no longer fit together.
    if ((await hold.status()).status !== 'pending') return
    for (const { tile, job } of places) {
      if (job.status !== 'pending' || job.ahead === undefined) continue
      // `ahead` also counts the hold, so the first guest has 1.
      tile.textContent = String(job.ahead)
      tile.title = `Job ${job.id}: number ${job.ahead} in line when the sale opens`
    }
    await new Promise((resolve) => setTimeout(resolve, showPlacesForMs))
    await hold.cancel()
  } catch (error) {
    if (!(error instanceof ProblemError && error.code === 'too_late')) throw error
  }
}

async function follow(demo: Demo, { tile, ticket }: Sent): Promise<Ended> {
  const job = await ticket.outcome()
  tile.dataset.status = job.status
  tile.textContent = job.status === 'committed' ? demo.label(job, ticket.duplicate) : '×'
  tile.title = `Job ${job.id}: ${outcomeOf(job)}`
  return job
}

function summarize(answers: Ended[]): string {
  const outcomes = [...new Map(answers.map((job) => [job.id, outcomeOf(job)])).values()]
  const counts = [...new Set(outcomes)]
    .sort()
    .map((outcome) => `${outcomes.filter((other) => other === outcome).length} ${outcome}`)
  const jobs = outcomes.length === 1 ? '1 job' : `${outcomes.length} jobs`
  return `${answers.length} requests, ${jobs}: ${counts.join(', ')}.`
}

function outcomeOf(job: Ended): string {
  return 'error' in job ? `${job.status} as ${job.error.code}` : job.status
}
