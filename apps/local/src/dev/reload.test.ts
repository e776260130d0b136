import { appendFile, readFile, rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { startInturn } from '@inturn/test-support/command'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { linkedProject, writeFiles } from '@inturn/test-support/user-project'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'

const timeout = 180_000

const app = `
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { sql } from 'drizzle-orm'
import { defineApp, mutation } from 'inturn'
import { z } from 'zod'
import { word } from './lib/word'

console.log('loaded', word)
while (existsSync('hold-' + word)) await sleep(20)

const say = mutation({
  input: z.object({ hangOn: z.string().optional() }),
  key: () => 'k',
  maxAttempts: 1,
  async run({ hangOn }, { tx }) {
    if (hangOn) await tx.execute(sql\`insert into counters values (\${word}, 1)\`)
    if (hangOn === word) {
      console.log('handler hangs')
      await new Promise(() => {})
    }
    return word
  },
})

export default defineApp({ mutations: { say }, migrations: './drizzle' })
`

const word = (text: string) => ({ 'lib/word.ts': `export const word = '${text}'` })

async function startDev(files: Record<string, string> = {}) {
  const cwd = await linkedProject({ 'app.ts': app, ...word('one'), ...files })
  const DATABASE_URL = await freshDatabase()
  const stores = { DATABASE_URL, REDIS_URL: testRedisUrl(), INTURN_NAMESPACE: freshNamespace() }
  const dev = startInturn(['dev'], { cwd, env: { ...stores, PORT: '0' } })
  const [banner, url] = await dev.printed(/API +(\S+).*inturn is running/s)
  const sql = postgres(DATABASE_URL)
  onTestFinished(() => sql.end())
  let reloads = 0
  return {
    ...dev,
    cwd,
    banner,
    url,
    sql,
    save: (changed: Record<string, string>) => writeFiles(cwd, changed),
    reloaded: () => dev.printed(RegExp(`(?:Reloaded\\.[^]*?){${++reloads}}`)),
    async say(input = {}, waitSeconds = 30) {
      const headers = { 'content-type': 'application/json', prefer: `wait=${waitSeconds}` }
      const request = { method: 'POST', headers, body: JSON.stringify(input) }
      return (await fetch(`${url}/mutations/say`, request)).json()
    },
  }
}

test('edits reload the app, mistakes are shown, and other files are ignored', {
  timeout,
}, async () => {
  const dev = await startDev()
  await dev.save({ 'dev.log': 'x', 'lib/other.ts': '', '.inturn/x': '', 'node_modules/x.js': '' })
  expect(await dev.say()).toMatchObject({ result: 'one' })

  for (const text of ['a', 'b', 'two']) {
    await dev.save({ 'lib/word.tmp': word(text)['lib/word.ts'] })
    await rename(join(dev.cwd, 'lib/word.tmp'), join(dev.cwd, 'lib/word.ts'))
  }
  await dev.reloaded()
  expect(await dev.say()).toMatchObject({ result: 'two' })
  const authorization = `Bearer ${dev.banner.match(/Admin token +(\S+)/)[1]}`
  expect((await fetch(`${dev.url}/metrics`, { headers: { authorization } })).status).toBe(200)

  await dev.save({ 'lib/word.ts': 'export const {{' })
  await dev.printed(/Could not load app.ts: .*word.ts:1.*\nThe app is stopped/)
  await expect(dev.say()).rejects.toThrow('fetch failed')
  await dev.save({ 'lib/word.ts': "export { word } from '../new/deep/word.js'" })
  await dev.printed(/Cannot find module .*deep\/word/)
  await dev.save({ 'new/deep/word.ts': "throw new Error('not yet'); export const word = ''" })
  await dev.printed(/not yet \(at .*deep\/word.ts:1/)
  await dev.save({ 'new/deep/word.ts': "export const word = 'three'" })
  await dev.reloaded()
  expect(await dev.say()).toMatchObject({ result: 'three' })

  dev.signalGroup('SIGINT')
  const { code, stdout, stderr } = await dev.ended
  expect(code).toBe(0)
  expect(stdout.match(/\S+(?= changed)/g)).toEqual([
    ...Array(3).fill('lib/word.ts'),
    ...Array(2).fill('new/deep/word.ts'),
  ])
  expect(stderr.match(/Could not load/g)).toHaveLength(3)
})

test('a hung job runs once on the new code, and a reload yields to a save and to Ctrl-C', {
  timeout,
}, async () => {
  const dev = await startDev({ 'hold-two': '', 'hold-four': '' })
  const { id } = await dev.say({ hangOn: 'one' }, 0)
  await dev.printed(/handler hangs/)
  await dev.save(word('two'))
  await dev.printed(/loaded two/)
  await dev.save(word('three'))
  await dev.reloaded()
  const job = await fetch(`${dev.url}/jobs/${id}`, { headers: { prefer: 'wait=30' } })
  expect(await job.json()).toMatchObject({ status: 'committed', result: 'three', attempts: 1 })
  expect([...(await dev.sql`select id from counters`)]).toEqual([{ id: 'three' }])
  expect([...(await dev.sql`select suspicion from inturn.jobs`)]).toEqual([{ suspicion: 0 }])

  await dev.save(word('four'))
  await dev.printed(/loaded four/)
  dev.signalGroup('SIGINT')
  expect(await dev.ended).toMatchObject({ code: 0, stderr: '' })
})

test('an edit while a dead worker is replaced restarts every process of a CommonJS app', {
  timeout,
}, async () => {
  const dev = await startDev({
    'package.json': '{}',
    'app.ts': app.replace(/^while .*/m, "while (existsSync('hold')) {}"),
  })
  const [dead, other] = [...dev.banner.matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid))
  await dev.save({ hold: '' })
  process.kill(dead, 'SIGKILL')
  await dev.printed(/Starting another/)
  await dev.save({ 'lib/word.ts': "export { word } from './later'" })
  await rm(join(dev.cwd, 'hold'))
  await dev.printed(/Cannot find module '.\/later'/)
  expect(() => process.kill(other, 0)).toThrow('ESRCH')
  await dev.save({ 'lib/later/index.ts': "export const word = 'two'" })
  await dev.reloaded()
  expect(await dev.say()).toMatchObject({ result: 'two' })
})

test('a migration that is written in steps is applied in full, and once', { timeout }, async () => {
  const dev = await startDev()
  const ids = async () => (await dev.sql`select id from counters order by 1`).map(({ id }) => id)
  const file = 'drizzle/0001_custom.sql'
  const journal = JSON.parse(await readFile(join(dev.cwd, 'drizzle/meta/_journal.json'), 'utf8'))
  journal.entries.push({ idx: 1, when: 2, tag: '0001_custom', breakpoints: true })
  await dev.save({ 'drizzle/meta/_journal.json': JSON.stringify(journal), [file]: '-- Custom' })
  await dev.reloaded()

  await dev.save({ [file]: "insert into counters values ('a', 1);\n" })
  await dev.reloaded()
  expect(await ids()).toEqual(['a'])

  await appendFile(join(dev.cwd, file), 'insert into counters')
  const [failure] = await dev.printed(/Could not apply migration 2 .*syntax error.*\n.*\n/)
  expect(failure).toMatch(/Fix it\.\nThe app is stopped until you save a change\./)
  await appendFile(join(dev.cwd, file), " values ('b', 1);")
  await dev.reloaded()
  expect(await ids()).toEqual(['a', 'b'])

  await dev.save({ [file]: "insert into counters values ('c', 1);" })
  await dev.printed(/earlier text of migration 2 .* the change was not applied/)
  expect(await ids()).toEqual(['a', 'b'])
})

test('a static schedule that is edited, and then edited back, applies at each reload', {
  timeout,
}, async () => {
  const schedules = `schedules: { beat: { mutation: 'say', input: { word }, cron: '@yearly' } }`
  const dev = await startDev({ 'app.ts': app.replace("migrations: './drizzle'", schedules) })
  const storedWord = async () => {
    const [row] = await dev.sql`select definition ->> 'inputJson' as input from inturn.schedules`
    return row && JSON.parse(row.input).word
  }
  // A rollback between deployed releases takes over 30 s.
  const applied = () => expect.poll(storedWord, { timeout: 15_000 })
  await applied().toBe('one')

  for (const text of ['two', 'one']) {
    await dev.save(word(text))
    await dev.reloaded()
    await applied().toBe(text)
  }
})

test('a mistake at the first start ends the command with one line', async () => {
  const cwd = await linkedProject({ 'app.ts': 'export default {{' })
  const { code, stdout, stderr } = await startInturn(['dev'], { cwd, env: { PORT: '0' } }).ended
  expect(stdout + stderr).toMatch(/^inturn: Could not load app.ts: .*app.ts:1.*\n$/)
  expect(code).toBe(1)
})
