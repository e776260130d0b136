import { checkOptions } from '@inturn/common'
import type {
  Client,
  EventOf,
  PublicApp,
  SubmitOptions,
  Ticket,
  TypedApp,
  TypedMutation,
} from './client.ts'
import type { ClientHeaders, Endpoint } from './http.ts'
import type { JobError, Json } from './job.ts'
import {
  deleteJob,
  getJob,
  type JobResponse,
  longPollSeconds,
  pollOutcome,
  postJob,
} from './job-requests.ts'
import { watchKey } from './watch.ts'

export interface ClientOptions {
  /**
   * The API's base URL, including its path prefix if it has one. In a browser it may be relative.
   */
  url: string | URL
  /**
   * These headers are sent with every request. A function is called before each attempt, so it can
   * refresh a token.
   */
  headers?: ClientHeaders | (() => ClientHeaders | Promise<ClientHeaders>) | undefined
  /** How long to retry a submit, or the first request of a ticket or watch. Defaults to 30 000. */
  retryForMs?: number | undefined
}

/**
 * The default for an app's type. It allows any mutation name and input, and types results as JSON.
 */
export interface UntypedApp {
  mutations: Record<string, TypedMutation<Json, JobError, never>>
}

/**
 * The client that `createClient` returns. It cannot submit internal mutations, but it does see
 * their events.
 */
export type HttpClient<App extends TypedApp = UntypedApp> = Client<
  PublicApp<App>,
  SubmitOptions,
  EventOf<App>
>

/**
 * Creates a client of the HTTP API. Pass the app's type, as in `createClient<typeof app>({ url })`.
 */
export function createClient<App extends TypedApp = UntypedApp>(
  options: ClientOptions,
): HttpClient<App> {
  const endpoint = endpointOf(options)

  function ticketFor(
    mutation: string,
    id: string,
    duplicate: boolean,
    find: (signal?: AbortSignal) => JobResponse | Promise<JobResponse>,
  ): Ticket {
    return {
      id,
      duplicate,
      status: async ({ signal } = {}) => (await getJob(endpoint, { mutation, id }, signal)).job,
      outcome: async ({ signal } = {}) => await pollOutcome(endpoint, await find(signal), signal),
      cancel: async ({ signal } = {}) =>
        await deleteJob(endpoint, (await find(signal)).job.id, signal),
    }
  }

  const client: Client = {
    async submit(mutation, input, options) {
      const answer = await postJob(endpoint, { mutation, input, waitSeconds: 0 }, options)
      return ticketFor(mutation, answer.job.id, answer.duplicate, () => answer)
    },
    async call(mutation, input, options) {
      const submission = { mutation, input, waitSeconds: longPollSeconds }
      const answer = await postJob(endpoint, submission, options)
      return await pollOutcome(endpoint, answer, options?.signal)
    },
    ticket: (mutation, id) =>
      ticketFor(mutation, id, true, (signal) => getJob(endpoint, { mutation, id }, signal)),
    watch: ((key, options) => watchKey(endpoint, key, options)) as Client['watch'],
  }
  return client as HttpClient<App>
}

const optionNames = ['url', 'headers', 'retryForMs']

function endpointOf(options: ClientOptions): Endpoint {
  checkOptions('createClient()', optionNames, options)
  const { url, headers, retryForMs = 30_000 } = options
  if (typeof retryForMs !== 'number' || !(retryForMs >= 0)) {
    throw wrongOptions('retryForMs: expected 0 or more')
  }
  return {
    url: resolveUrl(url),
    headers: typeof headers === 'function' ? headers : () => headers,
    retryForMs,
  }
}

function resolveUrl(given: string | URL): string {
  const error = wrongOptions(
    'url: expected an http(s) URL with no credentials, query or fragment, or in a browser a path',
  )
  if (typeof given !== 'string' && !(given instanceof URL)) throw error
  let url: string
  try {
    // A Request resolves a path as fetch would, against the URL of the page or the web worker.
    url = new Request(given || '/').url
  } catch {
    // The original error is not attached as the cause, because it could show a password.
    throw error
  }
  if (!/^https?:[^?#]*$/.test(url)) throw error
  return url.replace(/\/*$/, '/')
}

function wrongOptions(detail: string): TypeError {
  return new TypeError(
    `Wrong options for createClient() (${detail}). It takes ${optionNames.join(', ')}.`,
  )
}
