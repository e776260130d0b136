/** Markup that is safe to send. Any other value that goes into a page is escaped as text. */
export class Html {
  readonly markup: string

  constructor(markup: string) {
    this.markup = markup
  }
}

export type Content = Html | string | number | false | null | undefined | readonly Content[]

/**
 * A template tag that escapes each value for use in an element or a double-quoted attribute.
 * `false`, null and undefined render as nothing.
 */
export function html(parts: TemplateStringsArray, ...values: Content[]): Html {
  let isInAttribute = false
  const escaped = values.map((value, index) => {
    const before = parts[index] ?? ''
    if (before.includes('"')) isInAttribute = /="[^"]*$/.test(before)
    return markupOf(value, isInAttribute)
  })
  return new Html(String.raw({ raw: parts }, ...escaped))
}

/** These characters would hide or reorder the text around them, so a page shows their codes. */
const invisible = /(?![\t\n]|\r\n)[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}\u200b\u2060\ufeff]/gu

function markupOf(content: Content, isInAttribute: boolean): string {
  if (content instanceof Html) return content.markup
  if (Array.isArray(content)) return content.map((item) => markupOf(item, isInAttribute)).join('')
  if (content === false || content === null || content === undefined) return ''
  // An attribute keeps its exact value, because a form may send it back.
  const text = isInAttribute ? String(content) : String(content).replace(invisible, codeOf)
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

function codeOf(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
}
