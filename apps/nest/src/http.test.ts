import { once } from 'node:events'
import { Body, Controller, Injectable, Post } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { ExpressAdapter } from '@nestjs/platform-express'
import { FastifyAdapter } from '@nestjs/platform-fastify'
import { expect, onTestFinished, test } from 'vitest'
import { WebSocket } from 'ws'
import { z } from 'zod'
import { deferred, freshStores, moduleOf, quiet } from './application.fixture.ts'
import { InjectInturn, InturnModule, Mutation } from './index.ts'

async function serve(adapter, options = {}) {
  const submitted = deferred()
  @Injectable()
  class Greeter {
    @Mutation({ input: z.object({ text: z.string() }), key: () => 'greeting:1' })
    greet({ text }, { job }) {
      return `${text}, ${job.caller.id}`
    }
  }
  @Controller()
  class OwnController {
    constructor(@InjectInturn() readonly inturn) {}
    @Post('own')
    async own(@Body() body) {
      const ticket = await this.inturn.submit('greet', body)
      submitted.resolve()
      return await ticket.outcome()
    }
  }
  const inturn = InturnModule.forRoot({ ...(await freshStores()), ...options })
  const root = moduleOf({ imports: [inturn], providers: [Greeter], controllers: [OwnController] })
  const application = await NestFactory.create(root, adapter, quiet)
  onTestFinished(() => application.close())
  await application.listen(0, '127.0.0.1')
  const url = await application.getUrl()
  const post = (path: string, body: object, headers = {}) =>
    fetch(url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', prefer: 'wait=20', ...headers },
      body: JSON.stringify(body),
    })
  return { application, url, post, submitted }
}

test.for([
  { name: 'Express', Adapter: ExpressAdapter },
  { name: 'Fastify', Adapter: FastifyAdapter },
])('$name serves the API beside the controllers, and closes its streams', async ({ Adapter }) => {
  const { application, url, post } = await serve(new Adapter(), {
    app: { authenticate: (headers) => headers.user && { id: headers.user }, canWatch: () => true },
    api: { prefix: '/inturn', adminToken: 'secret' },
  })
  const headers = { user: 'ada' }

  const greeting = await post('/inturn/mutations/greet', { text: 'Hello' }, headers)
  expect(await greeting.json()).toMatchObject({ result: 'Hello, ada' })
  expect((await post('/inturn/mutations/greet', { text: 'Hello' })).status).toBe(401)
  expect(await (await post('/own', { text: 'Hi' })).json()).toMatchObject({ status: 'committed' })
  expect((await post('/own', { text: 1 })).status).toBe(400)
  const admin = await fetch(`${url}/inturn/admin`, { headers: { authorization: 'Bearer secret' } })
  expect([admin.status, await admin.text()]).toEqual([200, expect.stringMatching(/<html/i)])

  const socket = new WebSocket(`${url.replace('http', 'ws')}/inturn/stomp`, { headers })
  await once(socket, 'open')
  socket.send('CONNECT\naccept-version:1.2\n\n\0')
  expect(String(await once(socket, 'message'))).toMatch(/^CONNECTED/)
  const stream = await fetch(`${url}/inturn/keys/greeting:1/events`, { headers })
  expect(stream.status).toBe(200)
  await Promise.all([application.close(), stream.text(), once(socket, 'close')])
})

test('a request that waits for a job that nobody will run does not keep the server open', async () => {
  const { application, post, submitted } = await serve(new ExpressAdapter(), { worker: false })
  const response = post('/own', { text: 'Hi' }, { connection: 'close' })
  await submitted.promise
  await application.close()
  expect((await response).status).toBe(503)
})
