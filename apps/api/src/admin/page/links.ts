type Query = Record<string, string | undefined>

export type Action = 'pause' | 'resume' | 'cancel' | 'retry'

/**
 * Builds the page's URLs. A key goes in the query, because a browser would resolve `..` in a path.
 */
export class Links {
  readonly home: string
  readonly board: string
  /** True if the visitor has only the read-only token, in which case the page shows no buttons. */
  readonly isReadOnly: boolean

  constructor(home: string, isReadOnly: boolean) {
    this.isReadOnly = isReadOnly
    this.home = home
    this.board = `${home}/queues`
  }

  page(query: Query): string {
    return `${this.home}?${encode(query)}`
  }

  /**
   * Returns the URL that a form posts to. If a key is given, the action redirects to that key's
   * page.
   */
  action(action: Action, query: { key?: string | undefined; job?: string }): string {
    return `${this.home}/actions/${action}?${encode(query)}`
  }
}

function encode(query: Query): URLSearchParams {
  const given = Object.entries(query).filter(([, value]) => value !== undefined)
  return new URLSearchParams(given as [string, string][])
}
