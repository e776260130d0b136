/** What a terminal obeys, what breaks a line, and what reverses the direction of text. */
const unprintable = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu

/** One line that a terminal shows as it is. JSON keeps its value, since it has the same escapes. */
export function printable(text: string): string {
  return text.replace(
    unprintable,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

export function printableLines(text: string): string {
  return text.split(/\r?\n/).map(printable).join('\n')
}
