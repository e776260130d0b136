import type { Pool } from '../connection/pool.ts'
import { asText, type Statement } from '../connection/statements.ts'

/**
 * The lock that every writer of `schedules` and `schedule_declarations` takes. A process may freeze
 * or die halfway through sending a large value, and would then keep the lock and stop all schedules.
 * So the values travel first, into settings of the transaction, and only short statements follow.
 */
export class SchedulesLock {
  readonly #sql: Pool
  readonly #values: string[] = []

  constructor(sql: Pool) {
    this.#sql = sql
  }

  /** Returns an expression of type `text` that stands for the value. */
  send(value: string): Statement {
    return this.#sql`current_setting(${this.#nameOf(this.#values.push(value) - 1)})`
  }

  /** Returns the statement that takes the lock. Call it after every `send`, and run it first. */
  take(): Statement {
    const sql = this.#sql
    const stores = this.#values.map(
      (value, index) =>
        sql`set_config(${this.#nameOf(index)}, ${asText(sql, value)}, true) is null,`,
    )
    return sql`select ${stores} pg_advisory_xact_lock(hashtext('inturn'), hashtext('schedules'))`
  }

  #nameOf(index: number): ReturnType<typeof asText> {
    return asText(this.#sql, `inturn.sent_${index}`)
  }
}
