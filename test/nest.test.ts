// Installs the built package into CommonJS projects that have the settings of `nest new`.

import { cp, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, succeed } from '@inturn/test-support/command'
import {
  freshDatabase,
  freshFolder,
  freshNamespace,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { writeFiles } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'
import { blocksOf } from './manual/pages.ts'

const sources = {
  'src/app.module.ts': `
import { Body, Controller, Injectable, Module, Post } from '@nestjs/common'
import { type Inturn, reject } from 'inturn'
import { type AppOf, InjectInturn, InturnModule, Locked, Mutation } from 'inturn/nest'
import { z } from 'zod'

const sale = z.object({ count: z.int() })
export const events: string[] = []

@Injectable()
export class Shelf {
  left = 3
  @Locked('shelf')
  async take(count: number) {
    return (this.left -= count)
  }
  onModuleDestroy() {
    events.push('shelf closed')
  }
}

@Injectable()
export class Stock {
  onStarted = () => {}
  constructor(private readonly shelf: Shelf) {}

  @Mutation({ input: sale, key: () => 'stock' })
  async sell({ count }: z.infer<typeof sale>) {
    if (count > this.shelf.left) return reject('sold_out')
    return { left: await this.shelf.take(count) }
  }

  @Mutation({ input: z.object({}), key: () => 'stock' })
  async linger() {
    this.onStarted()
    await new Promise((resolve) => setTimeout(resolve, 500))
    events.push('job ended')
  }
}

@Controller()
export class Sales {
  constructor(@InjectInturn() readonly inturn: Inturn<AppOf<Pick<Stock, 'sell' | 'linger'>>>) {}

  @Post('sales')
  async sell(@Body() body: { count: number }): Promise<number | 'sold_out' | undefined> {
    // @ts-expect-error The name is checked.
    void (() => this.inturn.call('buy', body))
    // @ts-expect-error The input is checked.
    void (() => this.inturn.call('sell', { count: 'one' }))
    const job = await this.inturn.call('sell', body)
    if (job.status === 'committed') return job.result.left
    if (job.status === 'rejected') return job.error.code
  }
}

@Module({
  imports: [
    InturnModule.forRootAsync({
      useFactory: () => ({
        ...JSON.parse(process.env.STORES!),
        migrate: true,
        app: { anonymous: true },
        api: { prefix: '/inturn' },
      }),
    }),
  ],
  providers: [Shelf, Stock],
  controllers: [Sales],
})
export class AppModule {}
`,
  'src/visit.ts': `
import type { INestApplication } from '@nestjs/common'
import { events, Sales, Stock } from './app.module'

export async function visit(app: INestApplication) {
  await app.listen(0, '127.0.0.1')
  const post = async (path: string, count: unknown) =>
    await fetch((await app.getUrl()) + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', prefer: 'wait=30' },
      body: JSON.stringify({ count }),
    })
  const answers = [
    await (await post('/sales', 2)).text(),
    await (await post('/sales', 2)).text(),
    (await post('/sales', 'two')).status,
    JSON.parse(await (await post('/inturn/mutations/sell', 1)).text()).result,
  ]
  const started = new Promise<void>((resolve) => (app.get(Stock).onStarted = resolve))
  await app.get(Sales).inturn.submit('linger', {})
  await started
  await app.close()
  return JSON.stringify([...answers, ...events])
}
`,
  // It exits by itself only if closing leaves nothing open.
  'src/main.ts': `
import { NestFactory } from '@nestjs/core'
import { AppModule } from './app.module'
import { visit } from './visit'

void NestFactory.create(AppModule, { logger: ['error'] }).then(visit).then(console.log)
`,
  'src/app.spec.ts': `
import { Test } from '@nestjs/testing'
import { AppModule, Shelf, Stock } from './app.module'
import { visit } from './visit'

it('tests a provider without the module', async () => {
  const module = await Test.createTestingModule({ providers: [Shelf, Stock] }).compile()
  expect(await module.get(Stock).sell({ count: 4 })).toMatchObject({ code: 'sold_out' })
})

it('runs jobs', async () => {
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile()
  expect(await visit(module.createNestApplication())).toBe(process.env.EXPECTED)
}, 120_000)
`,
}

const expected = JSON.stringify(['1', 'sold_out', 400, { left: 0 }, 'job ended', 'shelf closed'])

const compilerOptions = {
  module: 'nodenext',
  moduleResolution: 'nodenext',
  esModuleInterop: true,
  isolatedModules: true,
  declaration: true,
  emitDecoratorMetadata: true,
  experimentalDecorators: true,
  target: 'ES2023',
  types: ['node', 'jest'],
  rootDir: '.',
  outDir: './dist',
  skipLibCheck: true,
  strictNullChecks: true,
}

/** Returns a folder with the files that the package publishes, so that installing it builds nothing. */
async function builtPackage(): Promise<string> {
  const folder = await freshFolder()
  const manifest = JSON.parse(await readFile(join(checkout, 'package.json'), 'utf8'))
  await cp(join(checkout, 'dist'), join(folder, 'dist'), { recursive: true })
  await writeFiles(folder, { 'package.json': JSON.stringify({ ...manifest, scripts: {} }) })
  return folder
}

async function freshEnv() {
  const stores = {
    database: await freshDatabase(),
    redis: testRedisUrl(),
    namespace: freshNamespace(),
  }
  return { STORES: JSON.stringify(stores), EXPECTED: expected }
}

test.for([
  { nest: 11, typescript: 5, olderResolution: true },
  { nest: 12, typescript: 6, olderResolution: false },
])(
  "a CommonJS project on NestJS $nest compiles and runs jobs, also in Jest with the manual's settings",
  { timeout: 600_000 },
  async ({ nest, typescript, olderResolution }) => {
    const cwd = await freshFolder()
    const settings = blocksOf('docs/nestjs.md').find(({ language }) => language === 'json')
    const jest = {
      moduleFileExtensions: ['js', 'json', 'ts'],
      rootDir: 'src',
      testRegex: '.*\\.spec\\.ts$',
      testEnvironment: 'node',
      cacheDirectory: join(cwd, 'jest-cache'),
      ...JSON.parse(settings.code),
    }
    await writeFiles(cwd, {
      ...sources,
      'package.json': JSON.stringify({ private: true, jest }),
      'tsconfig.json': JSON.stringify({ compilerOptions }),
    })
    const packages = [
      ...['common', 'core', 'platform-express', 'testing'].map((name) => `@nestjs/${name}@${nest}`),
      ...['reflect-metadata@0.2', 'rxjs@7', 'zod@4', `typescript@${typescript}`, '@types/node@24'],
      ...['jest@30', 'ts-jest@29', '@types/jest@30', '@swc/core@1', '@swc/jest@0.2'],
      await builtPackage(),
    ]
    const quickly = ['--prefer-offline', '--no-audit', '--no-fund']
    await succeed('npm', ['install', '--install-links', ...quickly, ...packages], { cwd })

    const older = ['--module', 'commonjs', '--moduleResolution', 'node10']
    for (const flags of olderResolution ? [[], older] : [[]]) {
      await succeed('node_modules/.bin/tsc', flags, { cwd })
      expect(await readFile(join(cwd, 'dist/src/app.module.js'), 'utf8')).toContain(
        'require("inturn/nest")',
      )
      const printed = await succeed('node', ['dist/src/main.js'], { cwd, env: await freshEnv() })
      expect(printed.trim()).toBe(expected)
    }

    const report = await succeed('node_modules/.bin/jest', ['--json'], {
      cwd,
      env: await freshEnv(),
    })
    expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 2 })
  },
)
