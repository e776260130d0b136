import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { checkout } from '@inturn/test-support/command'
import { expect, test } from 'vitest'
import manifest from '../../package.json' with { type: 'json' }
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

// npm adds the README to the files that package.json lists.
const isShipped = (path) =>
  ['README.md', ...manifest.files].some((name) => `${path}/`.startsWith(`${name}/`))

test.for(pages.filter(isShipped))('%s links only to files that the package has', (page) => {
  expect(linksOf(page).filter(({ target }) => !isShipped(target))).toEqual([])
})

test('the README lists every page of the package', () => {
  const listed = ['README.md', ...linksOf('README.md').map(({ target }) => target)]
  expect(pages.filter((page) => isShipped(page) && !listed.includes(page))).toEqual([])
})
