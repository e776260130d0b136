import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { checkout } from '@inturn/test-support/command'
import { expect, test } from 'vitest'
import { fence, pages, read } from './pages.ts'

const proseOf = (page) => read(page).replace(fence, '')

function linksOf(page) {
  return Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g), (link) => ({
    target: link[1] ? join(dirname(page), link[1]) : page,
    anchor: link[2],
  }))
}

function anchorsOf(page) {
  return Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

test.for(pages)('every link in %s leads somewhere', (page) => {
  const broken = linksOf(page).filter(
    ({ target, anchor }) =>
      !existsSync(join(checkout, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  )
  expect(broken).toEqual([])
})

test('every path of the repository that a page names exists', () => {
  const path = /(?<=`)(apps|packages|examples|test|bench)\/[^` ]+(?=`)/g
  const named = pages.flatMap((page) => proseOf(page).match(path) ?? [])
  // The guarantees name their tests without the ending.
  const exists = (name) => ['', '.test.ts'].some((end) => existsSync(join(checkout, name + end)))
  expect(named).toContain('test/faults/recovery')
  expect(named.filter((name) => !exists(name))).toEqual([])
})

test('the README lists every page', () => {
  const listed = ['README.md', ...linksOf('README.md').map(({ target }) => target)]
  expect(pages.filter((page) => !listed.includes(page))).toEqual([])
})
