import { OpenAPIBackend } from 'openapi-backend'
import { expect } from 'vitest'

/** Headers that say nothing of a route. */
const general =
  /^(date|connection|keep-alive|vary|transfer-encoding|cache-control|referrer-policy|(content|cross-origin|x)-.*)$/

/** Sends requests, and holds each reply to the server's own document. */
export async function checkReplies(url: string, authorization: string) {
  const text = await (await fetch(`${url}/openapi.json`)).text()
  const definition = JSON.parse(text, (name, value) => {
    // The document allows new members, but none may be sent before it names them.
    if (value?.type === 'object' && value.properties)
      return { additionalProperties: false, ...value }
    if (name !== 'content') return value
    // openapi-backend checks only what is called application/json.
    const [[type, media]] = Object.entries(value)
    return { 'application/json': { ...media, 'x-type': type } }
  })
  const formats = { uuid: /^[\da-f-]{36}$/, 'date-time': /^\d{4}-\d\d-\d\dT[\d:.]+Z$/ }
  const backend = new OpenAPIBackend({ definition, strict: true, ajvOpts: { formats } })
  await backend.init()
  const nameOf = ({ method, path }) => `${method.toUpperCase()} ${path}`
  const operations = backend.router.getOperations()
  const unseen = new Set(
    operations.flatMap((it) => Object.keys(it.responses).map((code) => `${nameOf(it)} ${code}`)),
  )

  async function ask(status: number, request: string, input?: unknown, given: object = {}) {
    const [method, path] = request.split(' ')
    const reply = await fetch(url + path, {
      method,
      headers: { authorization, ...(input && { 'content-type': 'application/json' }), ...given },
      body: JSON.stringify(input),
    })
    const type = reply.headers.get('content-type')?.split(';')[0]
    const isEndless = type === 'text/event-stream'
    if (isEndless) await reply.body.cancel()
    const body = isEndless ? '' : await (type?.endsWith('json') ? reply.json() : reply.text())
    const about = `${request} gave ${JSON.stringify(body).slice(0, 500)}`
    expect(reply.status, about).toBe(status)

    const operation = backend.router.matchOperation({ method, path, headers: {} }, true)
    const code = status in operation.responses ? status : `${String(status)[0]}XX`
    const described = operation.responses[code]
    expect(described?.content['application/json']['x-type'], about).toBe(type)
    expect(backend.validateResponse(body, operation, status).errors, about).toBeFalsy()

    const headers = Object.fromEntries([...reply.headers].filter(([name]) => !general.test(name)))
    const options = { statusCode: status, setMatchType: 'subset' } as const
    expect(backend.validateResponseHeaders(headers, operation, options).errors, about).toBeFalsy()
    unseen.delete(`${nameOf(operation)} ${code}`)
    return body
  }

  return { ask, operations: operations.map(nameOf), unseen }
}
