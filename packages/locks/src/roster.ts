export interface Entry<T> {
  readonly value: T
  isListed: boolean
  previous: Entry<T> | undefined
  next: Entry<T> | undefined
}

/**
 * Values in the order of their arrival. A Set would do, but it builds a new table each time that it
 * empties, which an uncontended lock makes it do four times a grant.
 */
export class Roster<T> {
  #first: Entry<T> | undefined
  #last: Entry<T> | undefined

  get first(): Entry<T> | undefined {
    return this.#first
  }

  add(value: T): Entry<T> {
    const entry = { value, isListed: true, previous: this.#last, next: undefined }
    if (this.#last) this.#last.next = entry
    else this.#first = entry
    this.#last = entry
    return entry
  }

  /** False if it had been removed before. */
  remove(entry: Entry<T>): boolean {
    const { isListed, previous, next } = entry
    if (!isListed) return false
    if (previous) previous.next = next
    else this.#first = next
    if (next) next.previous = previous
    else this.#last = previous
    // An entry that is kept must not keep the others.
    entry.previous = entry.next = undefined
    entry.isListed = false
    return true
  }

  values(): T[] {
    const values: T[] = []
    for (let entry = this.#first; entry; entry = entry.next) values.push(entry.value)
    return values
  }
}
