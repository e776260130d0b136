import { readdir } from 'node:fs/promises'
import { expect, test } from 'vitest'
import { checkout, succeed } from './support/command.ts'
import { freshFolder } from './support/stores.ts'

test('in `npm run race`, the first four strategies lose updates and the other six reach 101', {
  timeout: 180_000,
}, async () => {
  const TMPDIR = await freshFolder()
  const printed = await succeed('npm', ['run', 'race'], { cwd: checkout, env: { TMPDIR } })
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
