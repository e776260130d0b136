import { endOfQuoted } from '@inturn/db'

/** Returns the reason if a statement would break the job's transaction, and otherwise undefined. */
export function whyRefused(statement: string): string | undefined {
  if (/^(select|update|insert|delete) /.test(statement)) return undefined
  if (endsTransaction(statement)) {
    return 'A handler cannot end its transaction. Return, reject or throw instead.'
  }
  const first = leadingWords(statement).next().value
  if (first === 'copy' && /\b(stdin|stdout)\b/i.test(statement)) {
    return 'A handler cannot stream with COPY. Use an insert or a select instead.'
  }
  if (
    first === 'set' &&
    /\btransaction\b.*\bread\s+only\b|\btransaction_read_only\b/is.test(statement)
  ) {
    return "A job's transaction cannot be read only, since it stores the job's outcome."
  }
  return undefined
}

/** Whether this statement would end the transaction. */
export function endsTransaction(statement: string): boolean {
  const words = leadingWords(statement)
  const next = (): string | undefined => words.next().value
  const first = next()
  if (first === 'prepare') return next() === 'transaction'
  if (first !== 'rollback') return first === 'commit' || first === 'end' || first === 'abort'
  const second = next()
  return (second === 'work' || second === 'transaction' ? next() : second) !== 'to'
}

// One regular expression is not enough, because SQL comments nest and can appear between any words.
function* leadingWords(text: string): Generator<string, undefined> {
  const token = /[\s;]+|--[^\n\r]*|(\/\*)|(\w+)/y
  for (let found = token.exec(text); found; found = token.exec(text)) {
    const [, comment, word] = found
    if (comment) token.lastIndex = endOfQuoted(text, token.lastIndex, comment)
    if (word) yield word.toLowerCase()
  }
}
