import { once } from 'node:events'
import { connect as connectHttp2 } from 'node:http2'
import { connect } from 'node:net'
import { fastify } from 'fastify'
import { expect, onTestFinished, test, vi } from 'vitest'
import { freshStores } from '../api.fixture.ts'
import { inturnApi } from '../plugin.ts'
import { receiveWithinMs } from './request-limits.ts'

/** Starts a host server that has no time limit of its own, and shortens inturn's. */
async function startHost(options = {}) {
  const server = fastify(options)
  // With a hook that takes time, what the client has sent arrives before inturn looks at the body.
  server.addHook('onRequest', (_request, _reply, done) => void setTimeout(done, 50))
  await server.register(inturnApi, await freshStores())
  const url = new URL(await server.listen({ host: '127.0.0.1', port: 0 }))
  const { setTimeout: setRealTimeout } = globalThis
  const spy = vi
    .spyOn(globalThis, 'setTimeout')
    .mockImplementation((run, ms, ...rest) =>
      setRealTimeout(run, ms === receiveWithinMs ? 100 : ms, ...rest),
    )
  onTestFinished(async () => {
    spy.mockRestore()
    await server.close()
  })
  return url
}

test('closes a connection whose body stops short of its declared length', async () => {
  const { port } = await startHost()
  const socket = connect(Number(port), '127.0.0.1').resume()
  onTestFinished(() => void socket.destroy())
  socket.write(
    'POST /mutations/echo HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{',
  )
  await once(socket, 'close')
  expect(socket.bytesRead).toBe(0)
})

test('closes an HTTP/2 stream that has sent its whole body but never ends', async () => {
  const session = connectHttp2(await startHost({ http2: true }))
  onTestFinished(() => session.destroy())
  const stream = session.request({
    ':method': 'POST',
    ':path': '/mutations/echo',
    'content-type': 'application/json',
    'content-length': 2,
  })
  const onResponse = vi.fn()
  stream.on('response', onResponse).resume().write('{}')
  await once(stream, 'close')
  expect(onResponse).not.toHaveBeenCalled()
})
