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
    | 'lost event'
    | 'doubled event'
    | 'reordered event'
    | 'undone event'
    | 'wrong event'
    | 'misnumbered event'
  /** A job's label, an account, or a watcher's name. */
  subject: string
  detail: string
}

export type Report = (kind: Violation['kind'], subject: string, detail: string) => void

export const show = (value: unknown): string => JSON.stringify(value)
