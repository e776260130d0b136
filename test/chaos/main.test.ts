import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startCommand } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'
import { expect, test } from 'vitest'

// A run starts nine processes, and waits for jobs to flow. That takes a minute on shared cores.
const timeout = 180_000

/** Starts a long run, and waits for its first fault. */
async function startRun(fault: string) {
  const temporary = await freshFolder()
  const args = ['--minutes', '5', '--seed', '7', '--faults', fault]
  // With these the run could not start, if it heeded them.
  const env = { TMPDIR: temporary, DATABASE_URL: 'malformed', REDIS_URL: 'malformed' }
  const run = startCommand('node', ['--import', 'tsx', 'test/chaos/main.ts', ...args], {
    cwd: checkout,
    env,
  })
  await run.printed(/\d+ jobs, 1 faults/)

  const runFolders = async () =>
    (await readdir(temporary)).filter((name) => name.startsWith('inturn-chaos-'))
  const folder = join(temporary, (await runFolders())[0])
  const read = (file: string) => readFile(join(folder, file), 'utf8')
  const pids = new Map<string, number>()
  for (const name of await readdir(folder)) {
    if (/\.order$|^outside$/.test(name)) continue
    const text = await read(name.endsWith('.log') ? name : `${name}/server.pid`)
    pids.set(name, Number(text.match(/(?:^|"pid":)(\d+)/)?.[1]))
  }
  expect(pids.size).toBe(9)
  return { run, pids, folder, read, runFolders }
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

test('Ctrl-C leaves no process and no files behind', { timeout }, async () => {
  const { run, pids, runFolders } = await startRun('worker-sigstop')
  expect([...pids.values()].every(isAlive)).toBe(true)
  run.signalGroup('SIGINT')
  expect((await run.ended).code).toBe(130)
  expect([...pids.values()].filter(isAlive)).toEqual([])
  expect(await runFolders()).toEqual([])
})

test('a death that no fault caused fails the run, which says how to repeat it', {
  timeout,
}, async () => {
  const { run, pids, folder, read } = await startRun('redis-flushed')
  process.kill(pids.get('worker-2.log') as number, 'SIGKILL')
  const { code, stdout, stderr } = await run.ended
  expect(code).toBe(1)
  expect(stderr).not.toContain('Error')
  expect(stdout).toContain('worker-2 died unasked')
  expect(stdout).toContain('npm run chaos -- --minutes 5 --seed 7 --faults redis-flushed')
  expect(stdout).toContain(folder)
  expect(await read('operations.jsonl')).toContain('"label":"c0-0"')
  expect(await read('faults.jsonl')).toContain('redis-flushed')
  expect([...pids.values()].filter(isAlive)).toEqual([])
})
