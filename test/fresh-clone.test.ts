import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { livePid } from '@inturn/servers'
import { startCommand, succeed } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'
import { cloneWorkingTree } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'
import { readme, sendAsCurl } from './manual/readme.ts'

let cloning: Promise<string> | undefined

/** These commands build, and a process that started from the checkout meanwhile would load half a file. */
function clone(): Promise<string> {
  cloning ??= cloneWorkingTree()
  return cloning
}

test('on a fresh clone, `npm start` prints a page and a curl line that work, also after a kill -9', {
  timeout: 600_000,
}, async () => {
  const cwd = await clone()

  async function startAndTry(PORT: string) {
    const env = { PORT, npm_config_prefer_offline: 'true' }
    const npm = startCommand('sh', ['-c', `exec ${readme.start}`], { cwd, env })
    const [, url = '', body = ''] = await npm.printed(
      /curl -s (\S+) -H 'content-type: application\/json' -H 'prefer: wait=5' -d '(.*)'\n/,
    )
    const [, page = ''] = await npm.printed(/Open (\S+) in a browser/)
    expect(await (await fetch(page)).text()).toContain('The flash sale')
    // The same request as curl's, which a machine with only Node lacks. A second one differs, so
    // that it is never taken for a double click.
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', prefer: 'wait=5' },
      body: PORT === '0' ? body : JSON.stringify({ ...JSON.parse(body), cents: 1 }),
    })
    const job = (await response.json()) as { status: string; result: { balance: number } }
    expect(job.status).toBe('committed')
    return { npm, port: new URL(url).port, balance: job.result.balance }
  }

  const first = await startAndTry('0')
  first.npm.signal('SIGKILL')
  const second = await startAndTry(first.port)
  await first.npm.ended
  expect(second.balance).toBe(first.balance - 1)

  const clicks = await Promise.all([1, 2].map(() => sendAsCurl(readme.curl, second.port)))
  expect(clicks[0].status).toBe('committed')
  expect(clicks[1]).toEqual(clicks[0])

  second.npm.signalGroup('SIGINT')
  await second.npm.ended
  for (const store of ['postgres', 'redis']) {
    const pidFile = join(cwd, '.inturn', store, 'server.pid')
    expect([existsSync(pidFile), await livePid(pidFile)]).toEqual([true, undefined])
  }
})

test('in `npm run race`, the first four strategies lose updates and the other six reach 101', {
  timeout: 600_000,
}, async () => {
  const TMPDIR = await freshFolder()
  const env = { TMPDIR, npm_config_prefer_offline: 'true' }
  const printed = await succeed('npm', ['run', 'race'], { cwd: await clone(), env })
  const rows = [...printed.matchAll(/^(\S.*?) +(\d+) +(\d+) +(\d+) +\d+ +\d+$/gm)].map(
    ([, name, count, lost, retries]) => ({
      name,
      count: Number(count),
      lost: Number(lost),
      retries: Number(retries),
    }),
  )

  expect(rows.map(({ name, count }) => [name, count < 101 ? 'loses' : count])).toEqual([
    ['No lock', 'loses'],
    ['In-process mutex', 'loses'],
    ['Redis lock, released before the commit', 'loses'],
    ['Redis lock, fixed lease of 50 ms', 'loses'],
    ['Postgres advisory lock', 101],
    ['SELECT … FOR UPDATE', 101],
    ['Optimistic version column', 101],
    ['Redis spin lock', 101],
    ["inturn's lock, around the commit", 101],
    ["inturn's queue", 101],
  ])
  expect(rows.map(({ count, lost }) => count + lost)).toEqual(Array(10).fill(101))
  expect(rows.filter(({ retries }) => retries !== 0).map(({ name }) => name)).toEqual([
    'Redis lock, fixed lease of 50 ms',
    'Optimistic version column',
    'Redis spin lock',
  ])
  expect((await readdir(TMPDIR)).filter((name) => name.startsWith('inturn'))).toEqual([])
})
