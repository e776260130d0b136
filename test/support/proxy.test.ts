import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { startProxy } from './proxy.ts'

async function echoBehindProxy() {
  const received: string[] = []
  const server = createServer((socket) => {
    socket.on('error', () => {}).on('data', (chunk) => received.push(String(chunk)))
    socket.pipe(socket)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const proxy = await startProxy((server.address() as AddressInfo).port)
  onTestFinished(async () => {
    await proxy.close()
    server.close()
  })
  return { proxy, received, dial: () => connect(proxy.port, '127.0.0.1') }
}

function ask(socket: Socket, request: string): Promise<string> {
  return new Promise((resolve) => {
    socket.once('data', (reply) => resolve(String(reply)))
    socket.on('error', () => {}).once('close', () => resolve('closed'))
    socket.write(request)
  })
}

test('a dropped reply follows a request that did arrive, once', async () => {
  const { proxy, received, dial } = await echoBehindProxy()
  const dropped = proxy.dropReplyTo(/commit/)
  const socket = dial()
  expect(await ask(socket, 'begin')).toBe('begin')
  expect(await ask(socket, 'commit')).toBe('closed')
  await dropped
  expect(received).toEqual(['begin', 'commit'])
  expect(await ask(dial(), 'commit')).toBe('commit')
})

test('a stall holds bytes until it ends', async () => {
  const { proxy, received, dial } = await echoBehindProxy()
  proxy.stall(true)
  const reply = ask(dial(), 'hello')
  await sleep(100)
  expect(received).toEqual([])
  proxy.stall(false)
  expect(await reply).toBe('hello')
})

test('refusing ends new connections, and cutting ends open ones', async () => {
  const { proxy, dial } = await echoBehindProxy()
  const open = dial()
  await ask(open, 'a')
  proxy.refuse(true)
  expect(await ask(dial(), 'b')).toBe('closed')
  expect(await ask(open, 'c')).toBe('c')
  proxy.cut()
  expect(await ask(open, 'd')).toBe('closed')
})
