// `inturn dev` applies a migration as soon as it is saved, which may be before it is finished:
// `drizzle-kit generate --custom` writes an empty one. The history table has only a hash of the text
// that was applied, so `dev` keeps a note of the statements behind each hash. If the file later
// gains statements, the migrator continues after those that have run.

import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { readFile, rename, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { type App, type DatabaseSource, explainOutage, migrate } from '@inturn/core'
import {
  type AppMigration,
  closePool,
  type Folder,
  migrationsIn,
  openAppPool,
  type Pool,
  type Progress,
  progressAt,
  quoted,
  readFolders,
  readHistory,
  saveProgress,
} from '@inturn/db'

/** Describes the statements of each text that a migration has had, by the text's hash. */
type KnownTexts = Record<string, Progress>

/**
 * Yields the paths of the app's journals and migrations. It yields a journal before reading it, so
 * that the caller can note its version first.
 */
export function* migrationFiles({ migrations }: App): Generator<string[]> {
  for (const source of migrations) {
    const folder = typeof source === 'string' ? source : source.folder
    const journal = resolve(folder, 'meta/_journal.json')
    yield [journal]
    try {
      const { entries } = JSON.parse(readFileSync(journal, 'utf8')) as {
        entries: { tag: string }[]
      }
      yield entries.map(({ tag }) => resolve(folder, `${tag}.sql`))
    } catch {
      // The migrator reports a journal that cannot be read.
    }
  }
}

/**
 * Applies the pending migrations, and the statements that were added to the end of applied ones.
 * Returns a warning for each applied migration that has changed in any other way.
 */
export async function migrateWithEdits(
  app: App,
  database: DatabaseSource,
  stateFolder: string,
): Promise<{ applied: string[]; warnings: string[] }> {
  const folders = readFolders(app.migrations)
  const known = await rememberTexts(join(stateFolder, 'migrations.json'), folders)
  const pool = openAppPool(database, 1)
  // The migrator meets the same fault in a database that cannot be used, and explains it better.
  const edits = await reopenExtended(pool, folders, known).then(
    (warnings) => ({ warnings }),
    (error: unknown) => ({ error }),
  )
  await closePool(pool)
  const { applied } = await migrate({ app, database }).catch(withRemedyForDev)
  if ('error' in edits) throw explainOutage(edits.error)
  return { applied, warnings: edits.warnings }
}

/** The migrator's messages end with the command to run again, but `dev` migrates at the next save. */
function withRemedyForDev(error: unknown): never {
  if (error instanceof Error) {
    error.message = error.message.replace(
      /(?: and run| Run) `inturn migrate` again\.$/,
      (remedy) => (remedy.startsWith(' and') ? '.' : ''),
    )
  }
  throw error
}

async function rememberTexts(file: string, folders: Folder[]): Promise<KnownTexts> {
  // Without the notes, an edit to an applied migration still causes a warning.
  const known: KnownTexts = await readFile(file, 'utf8')
    .then(JSON.parse)
    .catch(() => ({}))
  for (const migration of folders.flatMap(({ migrations }) => migrations)) {
    known[migration.hash] ??= progressAt(migration, migration.statements().length)
  }
  await writeFile(`${file}.new`, JSON.stringify(known), { flush: true })
  await rename(`${file}.new`, file)
  return known
}

/** Marks each migration that has gained statements as partly applied, and returns the warnings. */
async function reopenExtended(pool: Pool, folders: Folder[], known: KnownTexts): Promise<string[]> {
  const warnings: string[] = []
  for (const folder of folders) {
    const history = quoted(folder.history)
    const files = migrationsIn(folders, folder.history)
    const rows = await readHistory(pool, folder.history)
    const edited = rows.filter(
      (row) => !files.some(({ millis, hash }) => millis === row.millis && hash === row.hash),
    )
    for (const migration of folder.migrations) {
      const { millis, name } = migration
      const row = edited.find((it) => it.millis === millis)
      const isApplied = rows.some((it) => it.millis === millis && isHashOf(it.hash, migration))
      if (!row || isApplied) continue
      const ran = known[row.hash]
      if (!ran || ran.checksum !== progressAt(migration, ran.done).checksum) {
        warnings.push(
          `The database has an earlier text of ${name}, and the change was not applied. Restore the file, and put the change in a new migration. Or undo the earlier text by hand, run this, and save the file again: delete from ${history} where created_at = ${millis};`,
        )
      } else if (ran.done < migration.statements().length) {
        await pool.begin(async (sql) => {
          const deleted = await sql.unsafe(
            `delete from ${history} where created_at = $1 and hash = $2 returning 1`,
            [millis, row.hash],
          )
          if (deleted.length > 0) await saveProgress(sql, folder, progressAt(migration, ran.done))
        })
      }
    }
  }
  return warnings
}

/** Allows for either kind of line ending, since git may have converted them. */
function isHashOf(hash: string, migration: AppMigration): boolean {
  const lines = migration.chunks.join('--> statement-breakpoint').split(/\r?\n/)
  const hashWith = (ending: string): string =>
    createHash('sha256').update(lines.join(ending)).digest('hex')
  return [migration.hash, hashWith('\n'), hashWith('\r\n')].includes(hash)
}
