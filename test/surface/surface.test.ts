import { join } from 'node:path'
import { startApi } from '@inturn/api/api.fixture'
import { readSettings, type Settings } from '@inturn/core'
import { checkout, startInturn } from '@inturn/test-support/command'
import { expect, test } from 'vitest'
import app from './app.ts'
import { rollUpDeclarations } from './declarations.ts'

async function expectCheckedIn(name: string, text: string): Promise<void> {
  const advice = `surface/${name} is out of date. If the change is meant, run \`npm run surface\``
  await expect(text, advice).toMatchFileSnapshot(join(checkout, 'surface', name))
}

test('the type declarations are as checked in, and have no `any`', async () => {
  const declarations = await rollUpDeclarations()
  await expectCheckedIn('types.d.ts', declarations)
  expect(declarations.replace(/\/\*.*?\*\//gs, '')).not.toMatch(/\bany\b|~definition|\bprivate\b/)
})

test('the OpenAPI document is as checked in', async () => {
  await using api = await startApi({ app, adminToken: 'token' })
  const { body } = await api.get('/openapi.json')
  await expectCheckedIn('openapi.json', `${JSON.stringify(body, null, 2)}\n`)
})

async function helpOf(command: string[]): Promise<string[]> {
  const args = [...command, '--help']
  const { stdout } = await startInturn(args, { cwd: checkout }).ended
  const listed = /^Commands:\n(.*?)(\n\n|$(?!\n))/ms.exec(stdout)?.[1] ?? ''
  const below = (listed.match(/(?<=^ {2})\w+/gm) ?? []).filter((name) => name !== 'help')
  const others = await Promise.all(below.map((name) => helpOf([...command, name])))
  return [`$ inturn ${args.join(' ')}\n${stdout}`, ...others.flat()]
}

test('the help of every command is as checked in', async () => {
  await expectCheckedIn('help.txt', (await helpOf([])).join('\n'))
})

test('the settings are as checked in, and the help names each', async () => {
  const { stdout } = await startInturn(['--help'], { cwd: checkout }).ended
  const names = stdout.match(/(?<=^ {2}|, )[A-Z_]{4,}\b/gm) ?? []
  const defaults = Object.values(readSettings({}))
  expect(names).toHaveLength(defaults.length)
  await expectCheckedIn('settings.txt', names.map(describeSetting).join(''))
})

/** As the settings behave: a value that fits tells which one it is, and one that does not, its rule. */
function describeSetting(name: string): string {
  function read(value: string): Settings | string {
    try {
      return readSettings({ [name]: value })
    } catch (error) {
      return (error as Error).message
    }
  }
  const changed = ['1000', 'warn', '*', 'off', '/a'].map(read).find((it) => typeof it === 'object')
  const [, usual] = Object.entries(readSettings({})).find(
    ([setting, value]) => String(changed[setting]) !== String(value),
  )
  const refusal = read('? ?')
  const rule = typeof refusal === 'string' ? refusal : `${name} takes any text.`
  return `${rule}\n  Default: ${JSON.stringify(usual) ?? 'none'}\n`
}
