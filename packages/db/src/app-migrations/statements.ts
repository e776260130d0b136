// Cuts a migration's text into statements by psql's rules, and reads the few names that the
// migrator needs. It does not parse SQL any further.

import { endOfQuoted } from '../connection/sql-text.ts'

export interface SqlStatement {
  text: string
  /**
   * The statement's first tokens, joined by single spaces, without comments and with keywords in
   * lower case.
   */
  head: string
}

/**
 * This is enough for the longest form that is recognised, `create unique index concurrently if not
 * …`.
 */
const maxHeadTokens = 20

const token =
  /(?<skipped>\s+|--[^\n\r]*)|(?<opening>\/\*|[eE]?'|\$(?:[A-Za-z_\x80-\uffff][\w\x80-\uffff]*)?\$)|(?:"[^"]*")+|[\w\x80-\uffff][\w$\x80-\uffff]*|[\s\S]/y

export function splitStatements(text: string): SqlStatement[] {
  const statements: SqlStatement[] = []
  let head: string[] = []
  let [start, end, parentheses, blocks, previous] = [0, 0, 0, 0, '']
  const finish = (): void => {
    if (head.length > 0) statements.push({ text: text.slice(start, end), head: head.join(' ') })
    head = []
  }
  for (const { word, from, to } of tokensOf(text)) {
    if (word === ';' && parentheses === 0 && blocks === 0) {
      finish()
      continue
    }
    if (head.length === 0) start = from
    if (head.length < maxHeadTokens) head.push(word)
    end = to
    if (word === '(') parentheses++
    if (word === ')') parentheses--
    // The body of a function in standard SQL is not quoted, and holds semicolons and an `end`.
    if (word === 'atomic' && previous === 'begin' && head[0] === 'create') blocks++
    if (blocks > 0 && previous !== '.' && previous !== 'as') {
      if (word === 'case') blocks++
      if (word === 'end') blocks--
    }
    previous = word
  }
  finish()
  return statements
}

/** Yields the tokens of a text, with every string constant replaced by `''`. */
function* tokensOf(text: string): Generator<{ word: string; from: number; to: number }> {
  for (let from = 0, to = 0; from < text.length; from = to) {
    token.lastIndex = from
    const { 0: found, groups = {} } = token.exec(text) as RegExpExecArray
    const { skipped, opening } = groups
    to = from + found.length
    if (opening) to = endOfQuoted(text, to, opening)
    if (skipped || opening === '/*') continue
    yield { word: opening ? "''" : foldCase(found), from, to }
  }
}

function foldCase(word: string): string {
  return word.startsWith('"') ? word : word.replace(/[A-Z]+/g, (letters) => letters.toLowerCase())
}

const name = String.raw`(?:(?:"[^"]*")+|[\w$\x80-\uffff]+)`
const qualified = String.raw`${name}(?: \. ${name})?`
const createTable = RegExp(`^create (?:unlogged )?table (?:if not exists )?(${qualified})`)
const createIndex = RegExp(
  `^create (?:unique )?index concurrently (?:if not exists )?(${name}) on (?:only )?(${qualified})`,
)

/** Returns the name of the table that the statement creates, as SQL. */
export function createdTable({ head }: SqlStatement): string | undefined {
  return createTable.exec(head)?.[1]?.replace(' . ', '.')
}

/** Returns the names in a `create index concurrently`, as SQL. */
export function createdIndex({ head }: SqlStatement): { index: string; table: string } | undefined {
  const [, index, table] = createIndex.exec(head) ?? []
  return index && table ? { index, table } : undefined
}
