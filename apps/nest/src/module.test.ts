import { relative } from 'node:path'
import { mutation, reject } from '@inturn/core'
import { freshDatabase, freshFolder } from '@inturn/test-support/stores'
import { counterFiles, writeFiles } from '@inturn/test-support/user-project'
import { Controller, Global, Inject, Injectable, Module, Scope } from '@nestjs/common'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { deferred, freshStores, moduleOf, start } from './application.fixture.ts'
import { Effect, INTURN, InjectInturn, InturnModule, Locked, Mutation } from './index.ts'

const anything = { input: z.object({}), key: () => 'thing:1' }
let stores: Awaited<ReturnType<typeof freshStores>>

beforeAll(async () => {
  stores = await freshStores()
})

test('methods handle jobs with their dependencies, and submit follow-ups to each other', async () => {
  const [mailed, audited, ended] = [deferred(), deferred(), deferred()]
  const audit = mutation({ ...anything, run: () => audited.resolve() })

  @Injectable()
  class Mail {
    @Effect({ name: 'mail.send', input: z.object({ left: z.int() }), internal: true })
    send(input, { job }) {
      mailed.resolve([input, job.caller.id])
    }
  }
  @Injectable()
  class Stock {
    left = 2
    banned = 'mallory'
    constructor(@Inject(Mail) readonly mail: Mail) {}

    @Mutation({
      input: z.object({ count: z.int() }),
      key: () => 'stock:1',
      authorize(this: Stock, _input, { caller }) {
        return caller.id !== this.banned
      },
    })
    sell({ count }, { submit }) {
      if (count > this.left) return reject('sold_out', { left: this.left })
      this.left -= count
      submit(this.mail.send, { left: this.left })
      submit(audit, {})
      return { left: this.left }
    }

    @Mutation({ ...anything, input: z.object({ status: z.string() }) })
    report({ status }) {
      ended.resolve(status)
    }

    @Mutation({
      ...anything,
      maxAttempts: 1,
      onEnd(this: Stock, { status }, { submit }) {
        submit(this.report, { status })
      },
    })
    stray(_input, { submit }) {
      try {
        submit(this.toString, {})
      } catch (error) {
        return error.message
      }
    }
  }
  const application = await start({
    imports: [
      InturnModule.forRoot({ ...stores, app: { mutations: { audit } } }),
      moduleOf({ providers: [Stock, Mail, { provide: 'alias', useExisting: Stock }] }),
    ],
  })
  const inturn = application.get(INTURN)

  expect(await inturn.call('sell', { count: 2 }, { caller: { id: 'ada' } })).toMatchObject({
    status: 'committed',
    result: { left: 0 },
  })
  expect(await mailed.promise).toEqual([{ left: 0 }, 'ada'])
  await audited.promise
  expect((await inturn.call('sell', { count: 1 })).error).toMatchObject({ code: 'sold_out' })
  expect((await inturn.call('mail.send', { left: 1 })).status).toBe('committed')
  expect((await inturn.call('stray', {})).result).toMatch(/toString is not exactly one such method/)
  expect(await ended.promise).toBe('committed')
  await expect(inturn.call('sell', { count: 'x' })).rejects.toMatchObject({ code: 'invalid_input' })
  await expect(
    inturn.call('sell', { count: 1 }, { caller: { id: 'mallory' } }),
  ).rejects.toMatchObject({ code: 'forbidden' })
})

test('a static schedule runs a method, whose limit reaches the provider as this', async () => {
  const [counted, ticked] = [deferred(), deferred()]

  @Injectable()
  class Books {
    tenant = 'acme'

    @Mutation({
      ...anything,
      limit: {
        concurrency: 1,
        by(this: Books) {
          counted.resolve(this.tenant)
          return 1
        },
      },
    })
    close(_input, { job }) {
      ticked.resolve(job.dueAt)
    }
  }
  const schedules = { closing: { mutation: 'close', input: {}, cron: '* * * * * *' } }
  await start({
    imports: [InturnModule.forRoot({ ...(await freshStores()), app: { schedules } })],
    providers: [Books],
  })

  expect((await ticked.promise).getMilliseconds()).toBe(0)
  expect(await counted.promise).toBe('acme')
})

test("every method of a ticket lets Nest answer with the problem's status", async () => {
  @Injectable()
  class Things {
    @Mutation(anything)
    touch() {}
  }
  const application = await start({ imports: [InturnModule.forRoot(stores)], providers: [Things] })
  const ticket = application.get(INTURN).ticket('touch', crypto.randomUUID())

  for (const method of ['status', 'outcome', 'cancel']) {
    await expect(ticket[method](), method).rejects.toMatchObject({ status: 404, expose: true })
  }
})

test("`output` and `rejects` parse a method's results and refusals", async () => {
  @Injectable()
  class Shelf {
    @Mutation({
      input: z.object({ count: z.int() }),
      output: z.object({ left: z.int().nonnegative().transform(String) }),
      rejects: { sold_out: z.object({ left: z.int() }) },
      key: () => 'shelf:1',
    })
    take({ count }) {
      return count > 9 ? reject('sold_out', { left: 5, cost: 1 }) : { left: 5 - count, cost: 1 }
    }
  }
  const application = await start({ imports: [InturnModule.forRoot(stores)], providers: [Shelf] })
  const take = (count: number) => application.get(INTURN).call('take', { count })

  expect((await take(2)).result).toEqual({ left: '3' })
  expect((await take(10)).error.detail).toEqual({ left: 5 })
  expect(await take(6)).toMatchObject({ status: 'failed', error: { code: 'invalid_result' } })
})

test('a job that one process accepts runs in another, only between its startup and shutdown hooks', async () => {
  const events: string[] = []
  const [running, mayFinish] = [deferred(), deferred()]
  const hooks = (name: string) => ({
    provide: name,
    useValue: {
      async onApplicationBootstrap() {
        // A worker that had already started would run the waiting job meanwhile.
        await Promise.race([running.promise, new Promise((done) => setTimeout(done, 300))])
        events.push(`${name} started`)
      },
      onModuleDestroy: () => void events.push(`${name} closed`),
    },
  })
  @Global()
  @Module({ providers: [hooks('global')] })
  class GlobalModule {}
  @Injectable()
  class Slow {
    @Mutation(anything)
    async work() {
      events.push('job started')
      running.resolve()
      await mayFinish.promise
      events.push('job ended')
    }
  }

  const api = await start({
    imports: [InturnModule.forRoot({ ...stores, worker: false })],
    providers: [Slow],
  })
  const ticket = await api.get(INTURN).submit('work', {})
  const worker = await start({
    imports: [GlobalModule, InturnModule.forRoot({ ...stores, worker: { concurrency: 1 } })],
    providers: [Slow, hooks('root')],
  })
  await running.promise
  const closed = worker.close()
  // By the end of this query, hooks that do not wait for the job have run.
  await api.get(INTURN).snapshot('thing:1', () => null)
  mayFinish.resolve()
  await closed

  expect(events).toEqual([
    'global started',
    'root started',
    'job started',
    'job ended',
    'root closed',
    'global closed',
  ])
  expect((await ticket.outcome()).status).toBe('committed')
})

test('forRootAsync migrates, and its factory may inject a provider that submits as it starts', async () => {
  const folder = await freshFolder()
  await writeFiles(folder, counterFiles)
  const database = await freshDatabase()
  @Injectable()
  class Counters {
    ticket
    constructor(@InjectInturn() readonly inturn) {}
    async onModuleInit() {
      this.ticket = await this.inturn.submit('count', {})
    }
    @Mutation(anything)
    async count(_input, { tx }) {
      return (await tx.execute('select count(*)::int as rows from counters'))[0]
    }
  }
  @Global()
  @Module({ providers: [Counters], exports: [Counters] })
  class CountersModule {}
  const app = { migrations: relative('.', `${folder}/drizzle`) }
  const importing = (migrate: boolean) => ({
    imports: [
      CountersModule,
      InturnModule.forRootAsync({
        imports: [CountersModule],
        inject: [Counters],
        useFactory: async () => ({
          ...stores,
          namespace: `${stores.namespace}_2`,
          database,
          app,
          migrate,
        }),
      }),
    ],
  })

  await expect(start(importing(false))).rejects.toThrow(/migrat/)
  const application = await start(importing(true))
  expect((await application.get(Counters).ticket.outcome()).result).toEqual({ rows: 0 })
})

describe('a mistake stops the start', () => {
  function handlerClass(options = {}) {
    class Stock {
      @Mutation({ ...anything, ...options })
      sell() {}
    }
    return Stock
  }
  const startWith = (metadata, options = {}) =>
    start({ imports: [InturnModule.forRoot({ ...stores, ...options })], ...metadata })

  test('when two handlers have one name', async () => {
    class Shop {
      @Effect({ name: 'sell', input: z.object({}) })
      other() {}
    }
    await expect(startWith({ providers: [handlerClass(), Shop] })).rejects.toThrow(
      'Stock.sell and Shop.other both handle "sell".',
    )
    const app = { mutations: { sell: mutation({ ...anything, run() {} }) } }
    await expect(startWith({ providers: [handlerClass()] }, { app })).rejects.toThrow(
      'the option app.mutations and Stock.sell both handle "sell".',
    )
  })

  test("when a handler's provider is not a singleton", async () => {
    const Stock = handlerClass()
    const scoped = (scope) => ({ providers: [{ provide: 'stock', useClass: Stock, scope }] })
    await expect(startWith(scoped(Scope.REQUEST))).rejects.toThrow(/Stock.sell .* request-scoped/)
    await expect(startWith(scoped(Scope.TRANSIENT))).rejects.toThrow(/Stock.sell .* transient/)
    const providers = [
      { provide: 'user', useFactory: () => ({}), scope: Scope.REQUEST },
      { provide: Stock, useFactory: () => new Stock(), inject: ['user'] },
    ]
    await expect(startWith({ providers })).rejects.toThrow(/Stock.sell .* request-scoped/)
  })

  test('when a handler is on a controller', async () => {
    const Stock = handlerClass()
    Controller()(Stock)
    await expect(startWith({ controllers: [Stock] })).rejects.toThrow(
      /Stock.sell, but a controller/,
    )
  })

  test('when the module is missing, or is imported twice', async () => {
    class Report {
      @Locked('report')
      async write() {}
    }
    @Injectable()
    class Caller {
      constructor(@InjectInturn() readonly inturn) {}
    }
    for (const provider of [handlerClass(), Report, Caller]) {
      await expect(start({ providers: [provider] })).rejects.toThrow('InturnModule.forRoot()')
    }
    const imports = [InturnModule.forRoot(stores), InturnModule.forRoot(stores)]
    await expect(start({ imports })).rejects.toThrow('imported twice')
  })

  test('when an option is wrong', async () => {
    const providers = [handlerClass()]
    await expect(startWith({ providers: [handlerClass({ maxAttempt: 1 })] })).rejects.toThrow(
      /@Mutation on Stock.sell: .* no option "maxAttempt"/,
    )
    await expect(startWith({ providers }, { workers: false })).rejects.toThrow('"workers"')
    await expect(startWith({ providers }, { api: { prefix: '/' } })).rejects.toThrow('prefix')
    await expect(startWith({ providers }, { api: { prefix: '/a' } })).rejects.toThrow('guards')
  })

  test('when the client is used in a constructor', async () => {
    const eager = { provide: 'eager', inject: [INTURN], useFactory: (it) => it.submit('sell', {}) }
    await expect(startWith({ providers: [eager] })).rejects.toThrow(
      'before the application started',
    )
  })
})

test('a decorator on something other than one instance method throws at once', () => {
  expect(() => {
    class Stock {
      left = 0
      @Mutation(anything)
      static sell() {}
    }
    return Stock
  }).toThrow('@Mutation decorates instance methods, and sell is not one.')
  expect(() => {
    class Stock {
      @Mutation(anything)
      @Effect(anything)
      sell() {}
    }
    return Stock
  }).toThrow('Stock.sell has two')
})

test('a class that no module provides is named at the start, but a parent of a provider is not', async () => {
  class Forgotten {
    @Mutation(anything)
    lost() {}
  }
  class Parent {
    @Mutation(anything)
    inherited() {
      return this.constructor.name
    }
  }
  class Child extends Parent {}
  const logger = { log() {}, error() {}, warn: vi.fn() }
  const application = await start(
    { imports: [InturnModule.forRoot(stores)], providers: [Child] },
    { logger },
  )
  expect(logger.warn.mock.calls.join()).toContain(Forgotten.name)
  expect(logger.warn.mock.calls.join()).not.toContain(Parent.name)
  expect((await application.get(INTURN).call('inherited', {})).result).toBe('Child')
})
