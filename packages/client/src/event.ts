import type { Json } from './job.ts'

/** Something that a committed job emitted on a key. */
export interface KeyEvent<Type extends string = string, Data = Json> {
  /** The key's event number: gapless from 1, and never reused. Watch `after` it to resume. */
  id: number
  type: Type
  data: Data
}
