import { fork } from 'node:child_process'
import { once } from 'node:events'
import type { Runtime } from './runtime.ts'

type Methods = Record<string, (argument: never) => unknown>

type Message = { id: number; result: unknown } | { event: string }

export interface Remote<Offered extends Methods> {
  pid: number
  call<Name extends keyof Offered>(
    method: Name,
    ...argument: Parameters<Offered[Name]>
  ): Promise<Awaited<ReturnType<Offered[Name]>>>
  /** Resolves when the process next announces this event. */
  next(event: string): Promise<void>
  stop(): Promise<void>
}

/** Starts a module that calls `offer`. A fault in it ends that process, and rejects what waits here. */
export async function startRemote<Offered extends Methods>(
  { execPath, execArgv }: Runtime,
  module: URL,
  args: string[] = [],
): Promise<Remote<Offered>> {
  // No DATABASE_URL, PG*, DBOS_* or OTEL_* may point a contender at anything of the user's.
  const env = { PATH: process.env.PATH, NODE_ENV: 'production' }
  const child = fork(module, args, {
    execPath,
    execArgv,
    env,
    serialization: 'advanced',
    stdio: ['ignore', process.stderr, process.stderr, 'ipc'],
  })
  const exited = once(child, 'exit')
  const died = exited.then(([code, signal]) => {
    throw new Error(`The process of ${args[0] ?? module} ended with ${code ?? signal}.`)
  })
  const waiting = new Map<number | string, (result: never) => void>()
  const reply = <Result>(key: number | string): Promise<Result> =>
    Promise.race([new Promise<Result>((resolve) => waiting.set(key, resolve)), died])
  child.on('message', (message: Message) => {
    const key = 'id' in message ? message.id : message.event
    waiting.get(key)?.(('id' in message ? message.result : undefined) as never)
    waiting.delete(key)
  })

  let calls = 0
  await reply('ready')
  return {
    pid: child.pid as number,
    call(method, ...[argument]) {
      // A failed send means that it has died, which `reply` reports.
      child.send({ id: ++calls, method, argument }, () => {})
      return reply(calls)
    },
    next: reply,
    async stop() {
      child.kill('SIGKILL')
      await exited
    },
  }
}

export function offer(methods: Methods): void {
  process.on('message', async (call: { id: number; method: string; argument: never }) => {
    process.send?.({ id: call.id, result: await methods[call.method]?.(call.argument) })
  })
  process.on('disconnect', () => process.exit())
  announce('ready')
}

export function announce(event: string): void {
  process.send?.({ event })
}
