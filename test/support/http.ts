// biome-ignore lint/suspicious/noExplicitAny: tests look into replies, and assert their shape
type Body = any

export interface Reply {
  status: number
  headers: Headers
  body: Body
}

export interface SendOptions {
  idempotencyKey?: string
  /** Sent as `x-user`, which the examples and the test apps take as the caller. */
  user?: string
  waitSeconds?: number
  headers?: Record<string, string>
  signal?: AbortSignal
}

export type Http = ReturnType<typeof createHttp>

/** Sends each request to the next of `urls()`. Nothing is retried, so a test sees every fault. */
export function createHttp(urls: () => string[]) {
  let sent = 0

  async function send(path: string, init: RequestInit, options: SendOptions = {}): Promise<Reply> {
    const choices = urls()
    if (choices.length === 0) throw new Error('No API process is running.')
    const headers = new Headers(init.headers)
    if (options.idempotencyKey) headers.set('idempotency-key', options.idempotencyKey)
    if (options.user) headers.set('x-user', options.user)
    if (options.waitSeconds) headers.set('prefer', `wait=${options.waitSeconds}`)
    for (const [name, value] of Object.entries(options.headers ?? {})) headers.set(name, value)

    const url = new URL(path, choices[sent++ % choices.length])
    const response = await fetch(url, { ...init, headers, signal: options.signal })
    const isJson = response.headers.get('content-type')?.includes('json')
    const body = await (isJson ? response.json() : response.text())
    return { status: response.status, headers: response.headers, body }
  }

  function get(path: string, options?: SendOptions): Promise<Reply> {
    return send(path, {}, options)
  }

  /** Sends the text as it is, as JSON. */
  function postText(path: string, body: string, options?: SendOptions): Promise<Reply> {
    const headers = { 'content-type': 'application/json' }
    return send(path, { method: 'POST', headers, body }, options)
  }

  function post(path: string, body: unknown, options?: SendOptions): Promise<Reply> {
    return postText(path, JSON.stringify(body), options)
  }

  /** The job as it was accepted. Throws if it was not. */
  async function submit(mutation: string, input: unknown, options?: SendOptions): Promise<Body> {
    return jobIn(await post(`/mutations/${mutation}`, input, options))
  }

  /** The job once it has ended. */
  async function outcome({ id }: { id: string }, options?: SendOptions): Promise<Body> {
    for (;;) {
      const job = jobIn(await get(`/jobs/${id}`, { waitSeconds: 30, ...options }))
      if (job.status !== 'pending') return job
    }
  }

  async function call(mutation: string, input: unknown, options?: SendOptions): Promise<Body> {
    return outcome(await submit(mutation, input, options), options)
  }

  return { send, get, post, postText, submit, outcome, call }
}

function jobIn({ status, body }: Reply): Body {
  if (status === 200 || status === 202) return body
  throw new Error(`Expected a job, but got ${status}: ${JSON.stringify(body)}`)
}
