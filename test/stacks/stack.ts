import type { SubmitOptions } from 'inturn'
import type pg from 'pg'

/** Repository code as an app already has it. It knows nothing of inturn. */
export interface Repository {
  open(id: string, balance: number): Promise<unknown>
  balanceOf(id: string): Promise<number | undefined>
  /** Returns the number of rows that it changed. */
  setBalance(id: string, balance: number): Promise<number>
  addSample(sample: Sample): Promise<unknown>
  readSample(id: string): Promise<object>
  /** Uses the library's own transaction, which is nested if this repository is in one. */
  transaction<Result>(work: (inside: Repository) => Promise<Result>): Promise<Result>
  /** What the library passes around: its main object, or the transaction. */
  handle: SubmitOptions['tx']
}

export type OpenStack = (pool: pg.Pool) => Repository | Promise<Repository>

export const sample = {
  id: '',
  at: new Date('2031-03-04T05:06:07.890Z'),
  local: new Date('2031-07-08T09:10:11.123Z'),
  day: new Date('2031-12-31T00:00:00Z'),
  doc: { list: [1, '2', null], text: 'it\'s "quoted"; \\ é' },
  big: '9007199254740993',
  price: '12345678901234567890.0123456789',
  tags: ['a,b', 'NULL', '"c"', ''],
  counts: [1, -2],
  bytes: Buffer.from([0, 255, 92, 39]),
  flag: false,
  ratio: 0.1 + 0.2,
}

export type Sample = typeof sample
