export interface Violation {
  kind:
    | 'lost'
    | 'lost update'
    | 'doubled'
    | 'reordered'
    | 'wrong result'
    | 'wrong state'
    | 'stray write'
    | 'changed outcome'
    | 'unscripted outcome'
    | 'wrong attempts'
    | 'wrong answer'
    | 'stray job'
    | 'wrong follow-up'
    | 'effect not run'
    | 'stray effect'
    | 'wrong cancel'
    | 'too early'
    | 'too late'
    | 'ran while paused'
    | 'misread'
    | 'unanswered'
    | 'pruned early'
    | 'stale fence'
    | 'lost event'
    | 'doubled event'
    | 'reordered event'
    | 'undone event'
    | 'wrong event'
    | 'misnumbered event'
    | 'lost tick'
    | 'doubled tick'
    | 'reordered tick'
    | 'overlapping ticks'
    | 'stray tick'
    | 'wrong tick write'
    | 'stray schedule'
    | 'lost onEnd'
    | 'doubled onEnd'
    | 'wrong onEnd'
    | 'stray onEnd'
    | 'over concurrency'
    | 'over rate'
  /** A job's label or id, a schedule, a key, an account, or the name of a watcher or a process. */
  subject: string
  detail: string
}

export type Report = (kind: Violation['kind'], subject: string, detail: string) => void

export const show = (value: unknown): string => JSON.stringify(value)
