type Query = Record<string, string | undefined>

export type Action = 'pause' | 'resume' | 'cancel' | 'retry'

/** The page's addresses. Keys travel in the query: in a path, a browser would resolve `..`. */
export class Links {
  readonly home: string
  readonly board: string
  /** The visitor may not act, so the page shows no buttons. */
  readonly isReadOnly: boolean

  constructor(home: string, isReadOnly: boolean) {
    this.isReadOnly = isReadOnly
    this.home = home
    this.board = `${home}/queues`
  }

  page(query: Query): string {
    return `${this.home}?${encode(query)}`
  }

  /** With a key, the action returns to that key's page. */
  action(action: Action, query: { key?: string | undefined; job?: string }): string {
    return `${this.home}/actions/${action}?${encode(query)}`
  }
}

function encode(query: Query): URLSearchParams {
  const given = Object.entries(query).filter(([, value]) => value !== undefined)
  return new URLSearchParams(given as [string, string][])
}
