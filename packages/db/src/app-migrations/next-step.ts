import type { Connection } from '../connection/pool.ts'
import { fullyUndoneMessage, type MigrationStep } from '../migrations/step.ts'
import { findConflict, hasBegun, progressOf } from './conflicts.ts'
import type { AppMigration, Folder } from './folders.ts'
import {
  ensureHistory,
  type FolderState,
  findHistories,
  findPending,
  recordSql,
} from './history.ts'
import { nextPart } from './parts.ts'
import { clearProgress, progressAt, readProgress, saveProgress } from './progress.ts'
import { createdIndex, createdTable, type SqlStatement } from './statements.ts'

/**
 * Returns the next step of the app's migrations. Throws if it is not safe to apply all that are
 * pending.
 */
export async function nextAppStep(
  sql: Connection,
  folders: Folder[],
  isFirstRun: boolean,
): Promise<MigrationStep | undefined> {
  const states = await findPending(sql, folders)
  const histories = states.length > 0 ? await findHistories(sql) : []
  let next: MigrationStep | undefined
  for (const state of states) {
    const progress = await readProgress(sql, state.folder)
    const existingTable = hasBegun(state, progress)
      ? undefined
      : await findExistingTable(sql, state, folders)
    const conflict = findConflict({
      ...state,
      folders,
      histories,
      progress,
      existingTable,
      isFirstRun,
    })
    if (conflict) throw new Error(conflict)
    const migration = state.pending[0] as AppMigration
    next ??= stepOf(state, migration, progressOf(progress, migration)?.done ?? 0)
  }
  return next
}

/** Finds a table that exists already, and that this folder alone creates. */
async function findExistingTable(
  sql: Connection,
  { folder }: FolderState,
  folders: Folder[],
): Promise<string | undefined> {
  const createdBy = ({ migrations }: Folder): string[] =>
    migrations.flatMap((it) => it.statements()).flatMap((it) => createdTable(it) ?? [])
  const ofOthers = folders.filter((other) => other !== folder).flatMap(createdBy)
  const [found] = await sql<{ name: string }[]>`
    select name from unnest(${createdBy(folder)}::text[]) as name
    join pg_class on oid = to_regclass(name)
    where relnamespace <> 'pg_catalog'::regnamespace
      and not exists (select from unnest(${ofOthers}::text[]) as other where to_regclass(other) = oid)
    limit 1`
  return found?.name
}

function stepOf(
  { folder, pending }: FolderState,
  migration: AppMigration,
  done: number,
): MigrationStep {
  const { settings, texts, outside, end } = nextPart(migration, done)
  const isLast = end === migration.statements().length
  let invalidBefore: string[] = []
  return {
    name: migration.name,
    isLast,
    inTransaction: !outside,
    async apply(sql) {
      await ensureHistory(sql, folder.history)
      for (const text of settings) await sql.unsafe(text)
      if (outside) {
        await dropFailedBuild(sql, outside)
        invalidBefore = await listInvalidIndexes(sql)
      }
      for (const text of texts) await sql.unsafe(text)
      if (!isLast) return await saveProgress(sql, folder, progressAt(migration, end))

      // Once this migration is recorded, older ones that follow it in the journal would look skipped.
      const older = pending.filter((it) => it !== migration && it.millis <= migration.millis)
      await sql.unsafe(recordSql(folder, [migration]))
      await clearProgress(sql, folder, migration)
      for (const other of older) await saveProgress(sql, folder, progressAt(other, 0))
    },
    async describeFailure(sql) {
      const kept = `The migration stays committed up to its statement ${done}, and the next run goes on from there.`
      if (!outside) return done === 0 ? fullyUndoneMessage : `${kept} The rest was undone.`
      const invalid = (await listInvalidIndexes(sql)).filter((it) => !invalidBefore.includes(it))
      return [
        'The statement that failed ran outside a transaction, so it was not undone.',
        ...invalid.map((index) => `It left the invalid index ${index}, which you can drop.`),
        ...(done > 0 ? [kept] : []),
      ].join(' ')
    },
  }
}

/** A failed build leaves an invalid index, which `if not exists` would take for the finished one. */
async function dropFailedBuild(sql: Connection, statement: SqlStatement): Promise<void> {
  const created = createdIndex(statement)
  if (!created) return
  const [invalid] = await sql<{ name: string }[]>`
    select indexrelid::regclass::text as name from pg_index join pg_class on oid = indexrelid
    where not indisvalid and indrelid = to_regclass(${created.table})
      and relname = (parse_ident(${created.index}))[1]::name`
  if (invalid) await sql.unsafe(`drop index concurrently ${invalid.name}`)
}

async function listInvalidIndexes(sql: Connection): Promise<string[]> {
  const rows = await sql<{ name: string }[]>`
    select indexrelid::regclass::text as name from pg_index where not indisvalid`
  return rows.map(({ name }) => name)
}
