import { randomUUID } from 'node:crypto'

export type Query = Record<string, string | undefined>

/**
 * Builds the console's URLs for one request. Users' text goes in the query, because a browser would
 * resolve `..` in a path.
 */
export class Links {
  readonly home: string
  readonly board: string
  /** Bull Board's tab of delayed jobs. The console's own list has them among the pending ones. */
  readonly delayedJobs: string
  /** True if the visitor has only the read-only token, in which case pages show no buttons. */
  readonly isReadOnly: boolean
  /** The path of the current page below `home`, which is empty or starts with a slash. */
  readonly #path: string
  readonly #query: Query
  readonly #viewId = randomUUID()

  constructor(home: string, isReadOnly: boolean, path = '', query: Query = {}) {
    this.home = home
    this.board = `${home}/queues`
    this.delayedJobs = `${this.board}/queue/jobs?status=delayed`
    this.isReadOnly = isReadOnly
    this.#path = path
    this.#query = query
  }

  page(name: string, query: Query = {}): string {
    return `${this.home}${name === 'overview' ? '' : `/ui/${name}`}${searchOf(query)}`
  }

  key(key: string): string {
    return this.home + searchOf({ key })
  }

  job(id: string): string {
    return this.home + searchOf({ job: id })
  }

  /** Returns the current page's URL with some parameters changed. Undefined removes one. */
  here(changes: Query = {}): string {
    return this.home + this.#path + searchOf({ ...this.#query, ...changes })
  }

  /** Returns a parameter of the current page. */
  parameter(name: string): string | undefined {
    return this.#query[name]
  }

  /** Returns the URL that an action's form posts to. */
  action(name: string, query: Query): string {
    return `${this.home}/actions/${name}${searchOf(query)}`
  }

  /** The hidden fields of an action's form: the page to return to, and this rendering of it. */
  get actionFields(): { _back: string; _view: string } {
    return { _back: this.#path + searchOf(this.#query), _view: this.#viewId }
  }
}

function searchOf(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined)
  return given.length > 0 ? `?${new URLSearchParams(given as [string, string][])}` : ''
}
