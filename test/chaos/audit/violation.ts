export interface Violation {
  kind:
    | 'lost'
    | 'doubled'
    | 'reordered'
    | 'wrong result'
    | 'wrong state'
    | 'stray write'
    | 'changed outcome'
    | 'unscripted outcome'
    | 'wrong attempts'
    | 'wrong answer'
  /** A job's label, or an account. */
  subject: string
  detail: string
}

export type Report = (kind: Violation['kind'], subject: string, detail: string) => void

export const show = (value: unknown): string => JSON.stringify(value)
