import { cp, mkdir, readFile, symlink, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { checkout, succeed } from './command.ts'
import { freshFolder } from './stores.ts'

/** A user's app: counters that `add` raises, after a pause if asked. */
export const counterApp = `
import { setTimeout as sleep } from 'node:timers/promises'
import { sql } from 'drizzle-orm'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { defineApp, mutation, reject } from 'inturn'
import { z } from 'zod'

const counters = pgTable('counters', { id: text().primaryKey(), total: integer().notNull() })

const add = mutation({
  input: z.object({ id: z.string(), by: z.int(), pauseMs: z.int().optional() }),
  key: ({ id }) => 'counter:' + id,
  async run({ id, by, pauseMs }, { tx }) {
    if (by < 0) return reject('negative')
    if (pauseMs) {
      console.log('handler pauses')
      await sleep(pauseMs)
    }
    const [row] = await tx
      .insert(counters)
      .values({ id, total: by })
      .onConflictDoUpdate({ target: counters.id, set: { total: sql\`\${counters.total} + \${by}\` } })
      .returning()
    return { total: row!.total as number }
  },
})

export default defineApp({ mutations: { add }, migrations: './drizzle' })
`.trimStart()

export const counterFiles: Record<string, string> = {
  'app.ts': counterApp,
  'drizzle/0000_counters.sql': 'create table counters (id text primary key, total int not null)',
  'drizzle/meta/_journal.json': JSON.stringify({
    entries: [{ idx: 0, when: 1, tag: '0000_counters', breakpoints: true }],
  }),
}

export async function writeFiles(folder: string, files: Record<string, string>): Promise<void> {
  for (const [path, text] of Object.entries(files)) {
    await mkdir(dirname(join(folder, path)), { recursive: true })
    await writeFile(join(folder, path), text)
  }
}

/** A project outside the checkout that holds the counter app, and links to the built inturn. */
export async function linkedProject(files: Record<string, string> = {}): Promise<string> {
  const folder = await freshFolder()
  await writeFiles(folder, { 'package.json': '{ "type": "module" }', ...counterFiles, ...files })
  await mkdir(join(folder, 'node_modules'))
  await symlink(checkout, join(folder, 'node_modules/inturn'))
  for (const name of ['drizzle-orm', 'ioredis', 'zod']) {
    await symlink(join(checkout, 'node_modules', name), join(folder, 'node_modules', name))
  }
  return folder
}

/** What a clone would hold if the working tree were committed now. */
export async function cloneWorkingTree(): Promise<string> {
  const clone = await freshFolder()
  const ignored = (await readFile(join(checkout, '.gitignore'), 'utf8')).split('\n')
  await cp(checkout, clone, {
    recursive: true,
    filter: (path) => ![...ignored, '.git'].some((name) => name && path.endsWith(`/${name}`)),
  })
  const git = (...args: string[]) => succeed('git', args, { cwd: clone })
  const settings = ['user.name=Test', 'user.email=test@example.com', 'commit.gpgSign=false']
  await git('init')
  await git('add', '--all')
  await git(...settings.flatMap((setting) => ['-c', setting]), 'commit', '--no-verify', '-m', 'All')
  return clone
}

/** Submits a job over HTTP, and waits for its outcome unless `waitSeconds` is 0. */
export async function post(
  url: string,
  input: { id: string; by: number; pauseMs?: number },
  waitSeconds = 30,
): Promise<{ id: string; status: string; result?: { total: number } }> {
  const response = await fetch(`${url}/mutations/add`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', prefer: `wait=${waitSeconds}` },
    body: JSON.stringify(input),
  })
  return (await response.json()) as never
}
