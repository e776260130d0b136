// Most migrations are one transaction. One that says `commit`, or has a statement that Postgres
// refuses in a transaction, runs in several parts, and each part commits on its own.

import type { AppMigration } from './folders.ts'
import type { SqlStatement } from './statements.ts'

export interface Part {
  /** The session settings that earlier parts made, since another connection may have run those. */
  settings: string[]
  texts: string[]
  /** The part's only statement, if it has to run outside a transaction. */
  outside: SqlStatement | undefined
  /** How many of the migration's statements are done once it has run. */
  end: number
}

/** A `grouped` statement shares a transaction with its neighbours, and an `alone` one does not. */
type Placement = 'commit' | 'grouped' | 'alone' | 'outside'

const commit = /^(commit|end)( work| transaction)?( and( no)? chain)?$/
const rollback = /^(abort\b|prepare transaction ''|rollback(?!( work| transaction)? to )\b)/
/** `set local` counts, because a commit that the migration does not ask for would undo it. */
const asksForTransaction = /^(begin|start transaction|set local)\b/
const sessionSetting =
  /^(set (?!local |transaction |constraints )|reset |select (pg_catalog \. )?set_config \( '' , '' , false \)$)/
const refusedInTransaction = [
  /^(create( unique)?|drop) index concurrently\b/,
  /^reindex\b.* (concurrently|schema|database|system)\b/,
  /^alter table .* detach partition .* concurrently$/,
  /^vacuum\b/,
]

/** Returns the part that follows the first `done` statements. */
export function nextPart(migration: AppMigration, done: number): Part {
  const statements = migration.statements()
  if (statements.some(({ head }) => rollback.test(head))) {
    throw new Error(
      `Did not start ${migration.name}, which ends its transaction without committing it. Remove that statement, or roll back to a savepoint instead.`,
    )
  }
  const placements = placementsOf(statements)
  if (done === 0 && placements.every((placement) => placement === 'grouped')) {
    return { settings: [], texts: migration.chunks, outside: undefined, end: statements.length }
  }
  const skip = (from: number, placement: Placement): number => {
    const next = placements.findIndex((other, index) => index >= from && other !== placement)
    return next === -1 ? placements.length : next
  }
  const start = skip(done, 'commit')
  const end = placements[start] === 'grouped' ? skip(start, 'grouped') : start + 1
  const settings = statements.slice(0, start).filter(({ head }) => sessionSetting.test(head))
  return {
    settings: settings.map(({ text }) => text),
    texts: statements.slice(start, end).map(({ text }) => text),
    outside: placements[start] === 'outside' ? statements[start] : undefined,
    end: skip(end, 'commit'),
  }
}

function placementsOf(statements: SqlStatement[]): Placement[] {
  let transaction: 'implicit' | 'explicit' | 'none' = 'implicit'
  return statements.map((statement) => {
    const { head } = statement
    if (commit.test(head)) {
      transaction = head.endsWith('and chain') ? 'explicit' : 'none'
      return 'commit'
    }
    if (asksForTransaction.test(head)) transaction = 'explicit'
    if (transaction === 'explicit') return 'grouped'
    if (refusedInTransaction.some((pattern) => pattern.test(head))) return 'outside'
    if (transaction === 'implicit') return 'grouped'
    return mayCommitInside(statement) ? 'outside' : 'alone'
  })
}

function mayCommitInside({ head, text }: SqlStatement): boolean {
  return head.startsWith('call ') || (head.startsWith('do ') && /\bcommit\b/i.test(text))
}
