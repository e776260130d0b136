import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { type Api, freshStores, startApi } from '@inturn/api/api.fixture'
import { startCommand } from '@inturn/test-support/command'
import { Validator } from '@seriousme/openapi-schema-validator'
import { startWorker } from 'inturn/worker'
import postgres from 'postgres'
import { generateApi } from 'swagger-typescript-api'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { launchChromium } from '../../browser/chromium.ts'
import app from './app.ts'

let api: Api
let worker: Awaited<ReturnType<typeof startWorker>>

beforeAll(async () => {
  const stores = { ...(await freshStores()), app }
  const sql = postgres(stores.database, { max: 1 })
  await sql`create table wallets (id int primary key, cents int not null)`
  await sql.end()
  api = await startApi({}, stores)
  worker = await startWorker({ ...stores, logger: { info() {}, warn() {}, error() {} } })
})
afterAll(() => Promise.all([api.close(), worker.close()]))

const program = `
import { Api } from './api.js'

const { mutations } = new Api({
  baseUrl: process.argv[2],
  baseApiParams: { headers: { prefer: 'wait=20' } },
  // The client calls this only for an operation that the document says needs credentials.
  securityWorker: () => ({ headers: { prefer: 'wait=20', 'x-api-key': 'secret' } }),
})
const withdraw = async (cents: number) => (await mutations.withdraw({ id: 9, amount: { cents } })).data

const { result } = await withdraw(30)
const paid: [number, string, string] | undefined = result && [result.balance, result.at, result.serial]
const { error } = await withdraw(500)
const available: number | false = error?.code === 'insufficient_funds' && error.detail.available
const isUnlucky = (await withdraw(13)).error?.code === 'not allowed/today'
const tree = await mutations.catalogV2Save({ name: 'a', children: [{ name: 'b', children: [] }] })
const child: string | undefined = tree.data.result?.saved.children[0].name
console.log(JSON.stringify([paid, available, isUnlucky, child, tree.data.result?.by]))

// @ts-expect-error: the result has no such field
result?.cents
// @ts-expect-error: the mutation has no such refusal
error?.code === 'sold_out'
// @ts-expect-error: the recursive type is not any
tree.data.result?.saved.children[0].title
declare const process: { argv: string[] }
`

test('an outside generator makes a typed client from the document, which compiles and runs', async () => {
  const { body: spec } = await api.get('/openapi.json')
  expect(await new Validator().validate(structuredClone(spec))).toEqual({ valid: true })
  const cwd = await mkdtemp(join(tmpdir(), 'inturn-client-'))
  onTestFinished(() => rm(cwd, { recursive: true }))
  await generateApi({ spec, output: cwd, fileName: 'api.ts', silent: true })
  const client = await readFile(join(cwd, 'api.ts'), 'utf8')
  await writeFile(join(cwd, 'api.ts'), client.replace('// @ts-nocheck', ''))
  await writeFile(join(cwd, 'main.ts'), program)
  await writeFile(join(cwd, 'package.json'), '{ "type": "module" }')

  const flags = ['--strict', '--module', 'nodenext', '--target', 'es2022', 'main.ts']
  const compiled = await startCommand(resolve('node_modules/.bin/tsc'), flags, { cwd }).ended
  expect(compiled).toMatchObject({ code: 0, stdout: '' })
  const { stdout, stderr } = await startCommand(process.execPath, ['main.js', api.url], { cwd })
    .ended
  expect(stderr).toBe('')
  const paid = [70, '1970-01-01T00:00:00.000Z', '18446744073709551616']
  expect(JSON.parse(stdout)).toEqual([paid, 70, true, 'b', 'ada'])
})

test('in /docs, Authorize and "Try it out" with the prefilled values run a job at once', async () => {
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  await page.goto(`${api.url}/docs`)
  await page.getByRole('button', { name: 'Authorize', exact: true }).click()
  const login = page.locator('.auth-container', { hasText: 'X-API-Key' })
  await login.getByRole('textbox').fill('secret')
  await login.locator('button.authorize').click()
  await login.getByRole('button', { name: 'Close' }).click()

  async function tryOut(path: string) {
    const block = page.locator('.opblock', { has: page.locator(`[data-path="${path}"]`) })
    await block.locator('.opblock-summary-control').click()
    await block.getByRole('button', { name: 'Try it out' }).click()
    const replied = page.waitForResponse(api.url + path)
    await block.getByRole('button', { name: 'Execute' }).click()
    const reply = await replied
    expect(reply.ok(), `${reply.request().postData()} gave ${await reply.text()}`).toBe(true)
    return await reply.json()
  }
  const ended = async ({ id }) =>
    (await api.get(`/jobs/${id}`, { prefer: 'wait=20', 'x-api-key': 'secret' })).body

  for (const name of Object.keys(app.mutations)) {
    expect(await ended(await tryOut(`/mutations/${name}`))).toHaveProperty('status', 'committed')
  }
  const { jobs } = await tryOut('/mutations')
  expect(await Promise.all(jobs.map(ended))).toMatchObject([{ result: { balance: 98 } }])
})
