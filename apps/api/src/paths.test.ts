import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { openStomp } from '@inturn/test-support/watchers'
import { fastify } from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import { freshStores, listen, startApi } from './api.fixture.ts'
import { inturnApi } from './index.ts'
import { workOn } from './worker.fixture.ts'

const admin = { authorization: 'Bearer token' }

/** Serves the target under /orders, and nothing else. */
async function strippingProxy(target: string): Promise<string> {
  const proxy = createServer((incoming, outgoing) => {
    const { url, method, headers } = incoming
    if (!url.startsWith('/orders/')) return void outgoing.writeHead(404).end()
    const forwarded = request(target + url.slice('/orders'.length), { method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    )
    incoming.pipe(forwarded)
  }).listen(0, '127.0.0.1')
  await once(proxy, 'listening')
  onTestFinished(() => proxy.close().closeAllConnections())
  return `http://127.0.0.1:${proxy.address().port}`
}

test.each([
  ['', '/orders'],
  ['/v1', '/orders/v1'],
  ['/:tenant', '/orders/acme'],
])(
  'behind a proxy that strips /orders, every link under the prefix "%s" works',
  async (prefix, base) => {
    const stores = await freshStores()
    const host = fastify({ forceCloseConnections: true })
    onTestFinished(() => host.close())
    await host.register(inturnApi, { ...stores, prefix, basePath: '/orders/', adminToken: 'token' })
    const root = (await strippingProxy((await listen(host)).url)) + base
    async function follow(link: string | URL, init: RequestInit = {}): Promise<Response> {
      const url = new URL(link, root)
      expect(url.origin).toBe(new URL(root).origin)
      const reply = await fetch(url, {
        ...init,
        headers: { ...admin, ...init.headers },
      })
      expect(reply.ok, String(link)).toBe(true)
      return reply
    }

    await using _worker = await workOn({ stores })
    const headers = { 'content-type': 'application/json', prefer: 'wait=30' }
    const failed = await follow(`${root}/mutations/explode`, {
      method: 'POST',
      headers,
      body: '{"on":"a"}',
    })
    const { id } = await (await follow(failed.headers.get('location'))).json()
    const retried = await follow(`${root}/admin/jobs/${id}/retry`, { method: 'POST' })
    await follow(retried.headers.get('location'))
    await follow(`${root}/admin/actions/pause?key=note:a`, { method: 'POST' })

    for (const path of [
      '/docs',
      '/docs/static/index.html',
      '/admin',
      '/admin?search=note:a',
      '/admin/queues',
      '/admin/queues/turns',
    ]) {
      const page = await follow(root + path)
      const text = await page.text()
      const from = new URL(/<base href="([^"]+)/.exec(text)?.[1] ?? '', page.url)
      const links = text.match(/(?<=(?:src|href)=")(?!data:)[^"]+/g)
      expect(links.length, path).toBeGreaterThan(2)
      for (const link of links) await follow(new URL(link.replaceAll('&#38;', '&'), from))
    }
    const followBoardLink = async (jobId: string) => {
      const { job } = await (await follow(`${root}/admin/queues/api/queues/jobs/${jobId}`)).json()
      return await follow(new URL(job.externalUrl.href, `${root}/admin/queues/`))
    }
    const retryId = (await followBoardLink(id)).url.slice(-36)
    expect(retried.headers.get('location')).toContain(retryId)
    expect(await (await followBoardLink(retryId)).text()).toContain(`Job ${retryId}`)
    for (const path of ['/openapi.json', '/docs/json']) {
      expect((await (await follow(root + path)).json()).servers).toEqual([{ url: base }])
    }
  },
)

test('under a prefix with a parameter, STOMP works and /admin stays closed to other origins', async () => {
  const host = fastify({ forceCloseConnections: true })
  onTestFinished(() => host.close())
  const options = { prefix: '/:tenant', adminToken: 'token', allowedOrigins: ['*'] }
  await host.register(inturnApi, { ...(await freshStores()), ...options })
  const http = await listen(host)
  const stomp = await openStomp(`${http.url}/acme`)
  expect(await stomp.send('echo', 1)).toHaveProperty('job-id')

  const headers = { origin: 'https://shop.example', 'access-control-request-method': 'POST' }
  const allowed = async (path: string) =>
    (await http.send(path, { method: 'OPTIONS', headers })).headers.get(
      'access-control-allow-origin',
    )
  expect(await allowed('/acme/mutations/echo')).toBe('*')
  expect(await allowed('/acme/admin/keys/a/pause')).toBeNull()
})

test.each(['orders', '//elsewhere.example', '/a/../b', '/a?b', '/"'])(
  'the base path %s is refused',
  async (basePath) => {
    await expect(startApi({ basePath })).rejects.toThrow('basePath')
  },
)
