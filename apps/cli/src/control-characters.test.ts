import { join } from 'node:path'
import { checkout, startInturn, succeed } from '@inturn/test-support/command'
import {
  freshDatabase,
  freshFolder,
  freshNamespace,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { counterApp, counterFiles, linkedProject, post } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'

const text = 'a\u001b[2J\u007f\u009b\u202e\u2066\u2028\u2029방'
const escaped = String.raw`a\u001b[2J\u007f\u009b\u202e\u2066\u2028\u2029방`
const controls = /(?!\n)[\p{Cc}\u202e\u2066\u2028\u2029]/u

test.for([
  ['an unknown command', [text]],
  ['an unknown option', ['jobs', 'list', `--${text}`]],
  ['a wrong choice', ['jobs', 'retry', '--status', text]],
  ['a missing app module', ['migrate', text]],
  ['the folder of a new project', ['init', text]],
] as const)('%s is printed with its control characters escaped', async ([, args]) => {
  const { stdout, stderr } = await startInturn([...args], { cwd: await freshFolder() }).ended
  expect(stdout + stderr).toContain(escaped)
  expect(stdout + stderr).not.toMatch(controls)
})

test("a usage error keeps commander's line breaks, and escapes an argument's", async () => {
  const { stderr } = await startInturn(['migrat\n'], { cwd: await freshFolder() }).ended
  expect(stderr).toBe("error: unknown command 'migrat\\u000a'\n(Did you mean migrate?)\n")
})

test("`inturn migrate` escapes a folder's name, and `inturn dev` its hint and a job's key", async () => {
  const moved = Object.entries(counterFiles).map(([path, file]) => [
    path.replace('drizzle', text),
    file,
  ])
  const cwd = await linkedProject({
    ...Object.fromEntries(moved),
    'app.ts': counterApp.replace("'./drizzle'", JSON.stringify(text)),
  })
  const env = {
    DATABASE_URL: await freshDatabase(),
    REDIS_URL: testRedisUrl(),
    INTURN_NAMESPACE: freshNamespace(),
    INTURN_LOG_LEVEL: 'debug',
    PORT: '0',
  }
  const migrated = await startInturn(['migrate'], { cwd, env }).ended
  expect(migrated.stdout).toContain(join(cwd, escaped))

  const dev = startInturn(['dev', '--hint', text], { cwd, env })
  const [, url = ''] = await dev.printed(/API +(\S+).*inturn is running/s)
  await post(url, { id: text, by: 1 })
  expect(await dev.logged('A job ended')).toMatchObject({ key: `counter:${text}` })
  dev.signalGroup('SIGINT')
  const { stdout, stderr } = await dev.ended
  expect(stdout).toContain(`Try:\n  ${escaped}`)
  expect(stdout + stderr).not.toMatch(controls)
})

test('the default logger escapes control characters, and hides passwords', async () => {
  const script = `
    const { defaultLogger } = await import('@inturn/core')
    const err = { command: { args: ['hunter2'] } }
    defaultLogger().warn({ key: process.argv[1], err, url: 'redis://:hunter2@host' }, process.argv[1])`
  const line = await succeed('node', ['--input-type=module', '-e', script, text], { cwd: checkout })
  expect(JSON.parse(line)).toMatchObject({ key: text, msg: text })
  expect(line).not.toMatch(controls)
  expect(line).not.toContain('hunter2')
})
