/**
 * Matches control characters, lone surrogates, line breaks and characters that reverse the
 * direction of text.
 */
const unprintable = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu

/**
 * Escapes text so that a terminal shows it literally, on one line. JSON keeps its value, because it
 * uses the same escapes.
 */
export function printable(text: string): string {
  return text.replace(
    unprintable,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

export function printableLines(text: string): string {
  return text.split(/\r?\n/).map(printable).join('\n')
}
