import { type Pool, readDatabaseId } from '@inturn/db'

const rereadAfterMs = 1_000
/**
 * The same address may lead to another database at any moment, so an id that was read longer ago is
 * not trusted.
 */
const maxAgeMs = 2_000

/**
 * Distinguishes this process's database from any other that shares its Redis and namespace, such as
 * a staging copy. The id changes when Postgres restarts, and processes then disagree for a second.
 * So a message with another id must be ignored or checked against Postgres, and never treated as an
 * error.
 */
export class DatabaseId {
  /** The id as it was last read. It is empty until then. */
  last = ''
  readonly #pool: Pool
  #readAt = Number.NEGATIVE_INFINITY
  #reading: Promise<void> | undefined

  constructor(pool: Pool) {
    this.#pool = pool
  }

  /** Reads the id unless it has just been read. It never rejects. */
  async refresh(): Promise<void> {
    const askedAt = performance.now()
    if (askedAt - this.#readAt < rereadAfterMs) return
    const store = (id: string): void => {
      this.last = id
      this.#readAt = askedAt
    }
    this.#reading ??= readDatabaseId(this.#pool)
      .then(store, () => {})
      .finally(() => {
        this.#reading = undefined
      })
    await this.#reading
  }

  is(id: string | undefined): boolean {
    const ageMs = performance.now() - this.#readAt
    if (ageMs >= rereadAfterMs) void this.refresh()
    return id === this.last && ageMs < maxAgeMs
  }
}
