import { type Pool, readDatabaseId } from '@inturn/db'

const rereadAfterMs = 1_000
/** The same address may lead to another database at any moment, so an old answer proves nothing. */
const trustedForMs = 2_000

/**
 * Tells this process's database from any other that shares its Redis and namespace, such as a staging
 * copy. The id changes when Postgres restarts, and processes then disagree for a second. So whatever
 * carries another id must be ignored or read again from Postgres, and never be treated as an error.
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
    const note = (id: string): void => {
      this.last = id
      this.#readAt = askedAt
    }
    this.#reading ??= readDatabaseId(this.#pool)
      .then(note, () => {})
      .finally(() => {
        this.#reading = undefined
      })
    await this.#reading
  }

  is(id: string | undefined): boolean {
    const ageMs = performance.now() - this.#readAt
    if (ageMs >= rereadAfterMs) void this.refresh()
    return id === this.last && ageMs < trustedForMs
  }
}
