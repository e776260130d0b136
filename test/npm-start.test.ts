import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { livePid } from '../apps/local/src/stores/pid-file.ts'
import { readme, sendAsCurl } from './manual/readme.ts'
import { startCommand } from './support/command.ts'
import { cloneWorkingTree } from './support/user-project.ts'

test('on a fresh clone, `npm start` prints a page and a curl line that work, also after a kill -9', {
  timeout: 600_000,
}, async () => {
  const cwd = await cloneWorkingTree()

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
