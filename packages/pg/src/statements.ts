// Reads just enough SQL to split a text into statements, and to recognize those that control a
// transaction. A mistake here cannot end the job's transaction, because the worker checks each
// statement again, and sends it in a form in which Postgres accepts only one.

import { endOfQuoted, type Isolation, isolationLevels } from '@inturn/db'

export interface Statement {
  text: string
  /** Its first words in lower case, with one space between them and without comments. */
  words: string
}

export type Control =
  | { command: 'BEGIN' | 'START' | 'SET'; isolation: Isolation | undefined; isReadOnly: boolean }
  | { command: 'COMMIT' | 'ROLLBACK' }

/** The longest statement that controls a transaction has ten words. */
const maxWords = 12

const token =
  /--[^\n\r]*|\/\*|[eE]'|['"();]|\$(?:[A-Za-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$|[\w\u0080-\uffff][\w$\u0080-\uffff]*/g

export function splitStatements(text: string): Statement[] {
  const statements: Statement[] = []
  let words: string[] = []
  let start = 0
  // A semicolon ends nothing inside parentheses, or inside a function's BEGIN ATOMIC … END.
  let parentheses = 0
  let blocks = 0
  let previous = ''
  const finish = (end: number): void => {
    if (words.length > 0) statements.push({ text: text.slice(start, end), words: words.join(' ') })
    words = []
    start = end + 1
  }
  token.lastIndex = 0
  for (let found = token.exec(text); found; found = token.exec(text)) {
    const [mark] = found
    const word = mark.toLowerCase()
    if (mark.startsWith('--')) continue
    if (mark === '/*') {
      token.lastIndex = endOfQuoted(text, token.lastIndex, mark)
      continue
    }
    if (mark === ';' && parentheses <= 0 && blocks === 0) {
      finish(found.index)
      continue
    }
    if (/^(e?'|"|\$)/.test(word)) token.lastIndex = endOfQuoted(text, token.lastIndex, mark)
    else if (mark === '(') parentheses++
    else if (mark === ')') parentheses--
    else if (blocks > 0 ? word === 'case' : word === 'atomic' && previous === 'begin') blocks++
    else if (blocks > 0 && word === 'end') blocks--
    if (words.length < maxWords) words.push(word)
    previous = word
  }
  finish(text.length)
  return statements
}

const ending = /^(commit|end|rollback|abort)( work| transaction)?( and no chain)?$/
const withModes =
  /^(begin(?: work| transaction)?|start transaction|set(?: local| session)? transaction)( isolation level (serializable|repeatable read|read (un)?committed)| read (only|write)|( not)? deferrable)*$/

export function controlOf({ words }: Statement): Control | undefined {
  if (ending.test(words)) return { command: /^(commit|end)/.test(words) ? 'COMMIT' : 'ROLLBACK' }
  if (!withModes.test(words)) return undefined
  return {
    command: words.startsWith('begin') ? 'BEGIN' : words.startsWith('start') ? 'START' : 'SET',
    isolation: isolationLevels.find((level) => words.includes(level)),
    isReadOnly: words.includes('read only'),
  }
}

/** Returns whether a connection is in a transaction after it has run this text. */
export function isInTransactionAfter(text: string, wasInTransaction: boolean): boolean {
  if (!/(^|[;/\n])\s*(begin|start|commit|end|rollback|abort)\b/i.test(text)) return wasInTransaction
  const last = splitStatements(text)
    .map((statement) => controlOf(statement)?.command)
    .findLast((command) => command && command !== 'SET')
  return last ? last === 'BEGIN' || last === 'START' : wasInTransaction
}

const setLocal = /\bset\s+local\s+(time\s+zone|[\w."]+)/i
const setConfigLocally =
  /\bset_config\s*\(\s*(?:'([\w.]+)'|\$(\d+))(?:[^()]|\([^()]*\))*?,\s*(?:true|\$(\d+))\s*\)/gi
const aliases: Record<string, string> = { 'time zone': 'timezone', schema: 'search_path' }

/** Returns the names of the settings that a statement changes until its transaction ends. */
export function localSettingsOf({ text, words }: Statement, values: readonly unknown[]): string[] {
  if (words.startsWith('set local ')) {
    const name = setLocal.exec(text)?.[1]?.toLowerCase().replace(/\s+/, ' ').replaceAll('"', '')
    return name && name !== 'session' ? [aliases[name] ?? name] : []
  }
  return [...text.matchAll(setConfigLocally)]
    .filter(([, , , isLocalAt]) => !isLocalAt || values[Number(isLocalAt) - 1] === 'true')
    .map(([, name, nameAt]) => name ?? String(values[Number(nameAt) - 1]))
}
