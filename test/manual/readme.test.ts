import { expect, test } from 'vitest'
import { read } from './pages.ts'
import { readme } from './readme.ts'

test('the README has no command that no test runs, and CI runs its test command', () => {
  expect(readme.untested).toEqual([])
  expect(read('.ci/run').split('\n')).toContain(readme.test)
})
