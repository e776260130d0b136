import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { checkout } from '@inturn/test-support/command'

export const pages = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'examples/README.md',
  ...readdirSync(join(checkout, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
]

export function read(page: string): string {
  return readFileSync(join(checkout, page), 'utf8')
}

export const fence = /^```(\w*)\n(.*?)^```$/gms

export function blocksOf(page: string) {
  const text = read(page)
  return Array.from(text.matchAll(fence), ({ 1: language, 2: code, index }) => ({
    language,
    code,
    line: text.slice(0, index).split('\n').length,
  }))
}

/** The page's shell commands, without their comments and with continued lines joined. */
export function commandsOf(page: string): string[] {
  return blocksOf(page)
    .filter(({ language }) => language === 'sh')
    .flatMap(({ code }) => code.replace(/ \\\n +/g, ' ').split('\n'))
    .map((line) => line.replace(/ +# .*/, ''))
    .filter(Boolean)
}
