import { checkOptions } from '@inturn/common'
import type { Client, SubmitOptions, Ticket } from './client.ts'
import type { ClientHeaders, Endpoint } from './exchange.ts'
import type { EventOf, PublicApp, TypedApp, TypedMutation } from './inferred.ts'
import type { JobError, Json } from './job.ts'
import {
  type Answer,
  deleteJob,
  getJob,
  longPollSeconds,
  pollOutcome,
  postJob,
} from './job-requests.ts'
import { watchKey } from './watch.ts'

export interface ClientOptions {
  /** Where the API is, with its prefix if it has one. In a browser it may be relative. */
  url: string | URL
  /** Sent with every request. A function is called for each try, so it can refresh a token. */
  headers?: ClientHeaders | (() => ClientHeaders | Promise<ClientHeaders>) | undefined
  /** How long to retry a submit, or the first request of a ticket or watch. Defaults to 30 000. */
  retryForMs?: number | undefined
}

/** Stands in for an app's type: any name and input go, and JSON comes back. */
export interface UntypedApp {
  mutations: Record<string, TypedMutation<Json, JobError, never>>
}

/** What `createClient` gives. It cannot submit internal mutations, but does see their events. */
export type HttpClient<App extends TypedApp = UntypedApp> = Client<
  PublicApp<App>,
  SubmitOptions,
  EventOf<App>
>

/** A client of the HTTP API. Give it the app's type, as in `createClient<typeof app>({ url })`. */
export function createClient<App extends TypedApp = UntypedApp>(
  options: ClientOptions,
): HttpClient<App> {
  const endpoint = endpointOf(options)

  function ticketFor(
    id: string,
    duplicate: boolean,
    find: (signal?: AbortSignal) => Answer | Promise<Answer>,
  ): Ticket {
    return {
      id,
      duplicate,
      outcome: async ({ signal } = {}) => await pollOutcome(endpoint, await find(signal), signal),
      cancel: async ({ signal } = {}) =>
        await deleteJob(endpoint, (await find(signal)).job.id, signal),
    }
  }

  const client: Client = {
    async submit(mutation, input, options) {
      const answer = await postJob(endpoint, { mutation, input, waitSeconds: 0 }, options)
      return ticketFor(answer.job.id, answer.duplicate, () => answer)
    },
    async call(mutation, input, options) {
      const submission = { mutation, input, waitSeconds: longPollSeconds }
      const answer = await postJob(endpoint, submission, options)
      return await pollOutcome(endpoint, answer, options?.signal)
    },
    ticket: (mutation, id) =>
      ticketFor(id, true, (signal) => getJob(endpoint, { mutation, id }, signal)),
    watch: (key, options) => watchKey(endpoint, key, options),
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
  const fault = wrongOptions(
    'url: expected an http(s) URL with no credentials, query or fragment, or in a browser a path',
  )
  if (typeof given !== 'string' && !(given instanceof URL)) throw fault
  let url: string
  try {
    // A Request resolves a path as fetch would: against the page or the worker.
    url = new Request(given || '/').url
  } catch {
    // Not as the cause, which would repeat a password.
    throw fault
  }
  if (!/^https?:[^?#]*$/.test(url)) throw fault
  return url.replace(/\/*$/, '/')
}

function wrongOptions(fault: string): TypeError {
  return new TypeError(
    `Wrong options for createClient() (${fault}). It takes ${optionNames.join(', ')}.`,
  )
}
