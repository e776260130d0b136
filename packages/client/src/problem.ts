const statusOfCode = {
  invalid_json: 400,
  invalid_input: 400,
  invalid_key: 400,
  invalid_idempotency_key: 400,
  invalid_request: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  unknown_mutation: 404,
  unknown_job: 404,
  unknown_schedule: 404,
  method_not_allowed: 405,
  too_late: 409,
  not_retryable: 409,
  events_pruned: 410,
  too_large: 413,
  unsupported_media_type: 415,
  idempotency_key_reused: 422,
  backlog_full: 429,
  rate_limited: 429,
  too_many_jobs: 429,
  too_many_subscriptions: 429,
  internal_error: 500,
  unavailable: 503,
  overloaded: 503,
} as const

/**
 * The reason why a request was refused. A code never changes its meaning, but a later version may
 * add codes.
 */
export type ProblemCode = keyof typeof statusOfCode

export const problemCodes = Object.keys(statusOfCode) as ProblemCode[]

export interface FieldError {
  /**
   * A path into the input, such as `nights[2].date`. It is empty if the error concerns the whole
   * input.
   */
  field: string
  message: string
}

/** An error reply (RFC 9457). */
export interface Problem {
  status: number
  code: ProblemCode
  title: string
  detail: string
  errors?: FieldError[]
  /** With `rate_limited`, the time until the caller may submit again. */
  retryAfterMs?: number
}

/** The error for a request that was refused. If its status is below 500, nothing was recorded. */
export class ProblemError extends Error {
  override readonly name = 'ProblemError'
  readonly code: ProblemCode
  readonly status: number
  readonly errors: FieldError[] | undefined
  /** With `rate_limited`, the time until the caller may submit again. */
  declare readonly retryAfterMs?: number

  constructor(
    code: ProblemCode,
    detail: string,
    options: { errors?: FieldError[]; retryAfterMs?: number; cause?: unknown } = {},
  ) {
    super(detail, options)
    this.code = code
    this.status = statusOfCode[code]
    this.errors = options.errors
    if (options.retryAfterMs !== undefined) this.retryAfterMs = options.retryAfterMs
  }

  /** The same as `status`, under the name that servers' error handlers read. */
  get statusCode(): number {
    return this.status
  }
}
