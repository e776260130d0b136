import { cp, mkdir, readdir, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startCommand } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'
import { writeFiles } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'
import { blocksOf, pages } from './pages.ts'

const snippets = pages.flatMap((page) =>
  blocksOf(page)
    .filter(({ language }) => language === 'ts' || language === 'js')
    .map((block) => ({ ...block, page })),
)

/** Compiles snippets as modules of a user's project. An error names the page and its line. */
async function compile(chosen, alongside: string[], extraOptions = {}) {
  const cwd = await freshFolder()
  await cp(join(import.meta.dirname, 'project'), cwd, { recursive: true })
  await mkdir(join(cwd, 'node_modules'))
  await symlink(checkout, join(cwd, 'node_modules/inturn'))
  for (const name of await readdir(join(checkout, 'node_modules'))) {
    await symlink(join(checkout, 'node_modules', name), join(cwd, 'node_modules', name))
  }
  const files = Object.fromEntries(
    chosen.map(({ page, line, language, code }) => [
      `${page.replaceAll('/', '-')}.${line}.${language}`,
      '\n'.repeat(line) + code,
    ]),
  )
  const compilerOptions = {
    strict: true,
    module: 'NodeNext',
    target: 'ES2022',
    lib: ['ES2023', 'DOM', 'ESNext.Disposable'],
    types: ['node'],
    checkJs: true,
    allowImportingTsExtensions: true,
    skipLibCheck: true,
    noEmit: true,
    ...extraOptions,
  }
  await writeFiles(cwd, {
    ...files,
    'package.json': '{ "type": "module" }',
    'tsconfig.json': JSON.stringify({
      compilerOptions,
      files: [...Object.keys(files), ...alongside],
    }),
  })
  expect(chosen).not.toEqual([])
  const { code, stdout } = await startCommand('node_modules/.bin/tsc', [], { cwd }).ended
  expect({ code, errors: stdout }).toEqual({ code: 0, errors: '' })
}

const isWhole = ({ page }) => page === 'README.md'
const usesNest = ({ page }) => page === 'docs/nestjs.md'
const registers = ({ code }) => code.includes('interface Register')

test("the README's code compiles as it stands", () => compile(snippets.filter(isWhole), []))

test("the manual's code compiles, given the names that it takes for granted", () =>
  compile(
    snippets.filter((snippet) => !isWhole(snippet) && !registers(snippet) && !usesNest(snippet)),
    ['granted.ts', 'not-installed.d.ts'],
  ))

test("the code for NestJS compiles, with Nest's kind of decorators", () =>
  compile(snippets.filter(usesNest), ['granted.ts', 'granted-nest.ts'], {
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  }))

test('the code that registers types compiles, apart, since it changes all other code', () =>
  compile(snippets.filter(registers), ['granted.ts']))
