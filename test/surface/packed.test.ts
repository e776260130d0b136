import { mkdir, readFile, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startCommand, succeed } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'
import { counterFiles, writeFiles } from '@inturn/test-support/user-project'
import { publint } from 'publint'
import { formatMessage } from 'publint/utils'
import { expect, test } from 'vitest'
import manifest from '../../package.json' with { type: 'json' }
import { entryPoints } from './declarations.ts'

// With `declaration`, each of these fails unless its type can be named from outside.
const server = `
${entryPoints.map((name, index) => `export * as entry${index} from '${name}'`).join('\n')}
import { connect, effect, reject, resource } from 'inturn'
import { createLocks } from 'inturn/locks'
import { startTestApp } from 'inturn/testing'
import { startWorker } from 'inturn/worker'
import { z } from 'zod'
import app from './app.js'

const options = { app, database: '', redis: '' }
export const inturn = connect(options)
export const ticket = await inturn.submit('add', { id: 'a', by: 1 })
export const job = await ticket.outcome()
export const snapshot = await inturn.snapshot('a', () => 1)
export const health = await (await startWorker(options)).health()
export const state = await createLocks({ redis: '' }).inspect('a')
export const jobs = await (await startTestApp({ app })).jobs()
export const room = resource({ name: 'room', load: async () => new Map([['a', { free: 1 }]]), save: async () => {} })
export const book = room.mutation({
  input: z.string(),
  on: (id) => id,
  events: { booked: z.object({ at: z.date(), note: z.unknown() }) },
  apply: ({ free }) => (free ? { at: new Date() } : reject('full', { free })),
})
export const mail = effect({ input: z.string(), run: (_, { job }) => job.id })
`

const page = `
import { createClient } from 'inturn/client'
export const client = createClient({ url: '/' })
export const job = await client.call('add', { id: 'a' })
`

/** A project with the packed files, and the checkout's copies of what they depend on. */
async function unpack(): Promise<{ cwd: string; tarball: string }> {
  const cwd = await freshFolder()
  const home = join(cwd, 'node_modules/inturn')
  await mkdir(home, { recursive: true })
  // npm would run `prepare`, and so build again under the other tests.
  const { scripts: _scripts, ...withoutScripts } = manifest
  const source = await freshFolder()
  await writeFiles(source, { 'package.json': JSON.stringify(withoutScripts) })
  await succeed('cp', ['-R', ...manifest.files, source], { cwd: checkout })
  const tarball = join(source, (await succeed('npm', ['pack', '--silent'], { cwd: source })).trim())
  await succeed('tar', ['-xzf', tarball, '--strip-components=1'], { cwd: home })

  const { dependencies, peerDependencies } = manifest
  for (const name of [
    '@types/node',
    '@types/pg',
    ...Object.keys({ ...dependencies, ...peerDependencies }),
  ]) {
    await mkdir(join(cwd, 'node_modules', name, '..'), { recursive: true })
    await symlink(join(checkout, 'node_modules', name), join(cwd, 'node_modules', name))
  }
  const files = { 'package.json': '{ "type": "module" }', 'server.ts': server, 'page.ts': page }
  await writeFiles(cwd, { ...counterFiles, ...files })
  return { cwd, tarball }
}

/** The errors in our files and the user's. drizzle-orm's own declarations have some. */
async function typeErrors(cwd: string, file: string, options: string): Promise<string[]> {
  const flags = `--strict --declaration --noEmit --target es2022 --pretty false ${options}`
  const tsc = join(checkout, 'node_modules/.bin/tsc')
  const args = [file, ...flags.split(' ')]
  const { stdout, stderr } = await startCommand(tsc, args, { cwd }).ended
  const isForeign = /^( |\S*node_modules\/(?!inturn\/))/
  return `${stdout}${stderr}`.split('\n').filter((line) => line && !isForeign.test(line))
}

test('the package passes publint, and its types hold for Node, bundlers and browsers', async () => {
  const { cwd, tarball } = await unpack()
  const pack = { tarball: new Uint8Array(await readFile(tarball)).buffer }
  const { messages, pkg } = await publint({ pack, level: 'warning' })
  expect(messages.map((message) => formatMessage(message, pkg))).toEqual([])

  const bundler = '--module esnext --moduleResolution bundler'
  const errors = await Promise.all([
    typeErrors(cwd, 'server.ts', '--module nodenext --types node --lib es2022'),
    typeErrors(cwd, 'server.ts', `${bundler} --types node --exactOptionalPropertyTypes`),
    typeErrors(cwd, 'page.ts', `${bundler} --lib es2022,dom`),
  ])
  expect(errors).toEqual([[], [], []])
})
