/**
 * Returns the position after a comment, string or quoted name in SQL text. `opening` is the mark
 * that began it, such as a quote, `E'` or `$tag$`, and `from` is the position after that mark. One
 * that is never closed ends with the text.
 */
export function endOfQuoted(text: string, from: number, opening: string): number {
  if (opening !== '/*' && opening.toLowerCase() !== "e'") {
    // A doubled quote reads as two quoted texts in a row, which comes to the same.
    const closing = text.indexOf(opening, from)
    return closing === -1 ? text.length : closing + opening.length
  }
  // Comments nest, and in an E'…' string a backslash escapes a quote.
  const mark = opening === '/*' ? /\/\*|\*\//g : /\\[\s\S]|''|'/g
  mark.lastIndex = from
  for (let depth = 1; depth > 0; ) {
    const found = mark.exec(text)?.[0]
    if (found === undefined) return text.length
    if (found === '/*') depth++
    if (found === '*/' || found === "'") depth--
  }
  return mark.lastIndex
}
