import { readFileSync } from 'node:fs'
import { availableParallelism, cpus, release, totalmem, type } from 'node:os'
import { connectionBudget } from '../contenders/contender.ts'
import type { Options } from '../options.ts'
import { type Runtime, youngHeapFlag } from '../processes/runtime.ts'
import type { Delay } from '../stores/delay.ts'
import { postgresSettings, type Stores } from '../stores/stores.ts'
import { figure } from './figure.ts'

const sharedPackages = ['bullmq', 'ioredis', 'postgres', 'drizzle-orm', 'fastify']

export async function describeEnvironment(
  { rounds, seconds, profile }: Options,
  runtime: Runtime,
  { sql, redis }: Stores,
  delay: Delay | undefined,
): Promise<Record<string, string>> {
  const settings = await sql<{ name: string; value: string }[]>`
    select name, current_setting(name) as value
    from unnest(${['server_version', ...Object.keys(postgresSettings)]}::text[]) name`
  const packages = [
    ['inturn', manifest('../..').version],
    ...sharedPackages.map((name) => [name, manifest(`../../node_modules/${name}`).version]),
    ...Object.entries(manifest('../peers').dependencies),
  ]
  const memory = `${figure(totalmem() / 2 ** 30)} GiB`
  return {
    Date: new Date().toISOString(),
    Machine: `${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}, ${type()} ${release()}`,
    Node: `${runtime.version} ${youngHeapFlag}`,
    Postgres: settings.map(({ name, value }) => `${name} ${value}`).join(', '),
    Redis: `${(await redis.info('server')).match(/redis_version:(\S+)/)?.[1]}, no persistence`,
    Packages: packages.map((pair) => pair.join(' ')).join(', '),
    Method: `${rounds} × ${seconds} s or more${profile ? ', profiled' : ''}, up to ${connectionBudget} Postgres connections`,
    ...(delay && {
      'Added per round trip': `Postgres ${figure(delay.addedMs.database)} ms, Redis ${figure(delay.addedMs.redis)} ms`,
    }),
  }
}

function manifest(folder: string): { version: string; dependencies: Record<string, string> } {
  return JSON.parse(readFileSync(new URL(`${folder}/package.json`, import.meta.url), 'utf8'))
}
