import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { readSettings } from '@inturn/core'
import { run } from '@inturn/servers'
import { checkout } from '@inturn/test-support/command'
import { freePort } from '@inturn/test-support/stores'
import { startSystem } from '@inturn/test-support/system'
import { DockerfileParser } from 'dockerfile-ast'
import { expect, test } from 'vitest'
import { parse } from 'yaml'

// No image is built here. These hold the files to the product's commands, variables and paths.

const read = (path: string) => readFileSync(join(checkout, path), 'utf8')
const dockerfile = DockerfileParser.parse(read('Dockerfile'))
const { services, volumes } = parse(read('compose.yaml'), { merge: true })
const { migrate, api, worker } = services

const argumentsOf = (keyword: string) =>
  dockerfile
    .getInstructions()
    .filter((instruction) => instruction.getKeyword() === keyword)
    .map((instruction) => instruction.getArgumentsContent())

const imageEnv = Object.fromEntries(
  dockerfile
    .getENVs()
    .flatMap((env) => env.getProperties().map((it) => [it.getName(), it.getValue()])),
)

test("the image runs inturn's command directly, and not as root", () => {
  const { bin } = JSON.parse(read('package.json'))
  const [node, command] = JSON.parse(argumentsOf('ENTRYPOINT')[0])
  expect(node).toBe('node')
  expect(argumentsOf('RUN').join('\n')).toContain(`ln -s ../../${bin.inturn} ${command}`)
  expect(argumentsOf('USER')).toEqual(['1000:1000'])
})

test('every inturn variable is one that the settings heed', () => {
  const { NODE_ENV: _, ...variables } = { ...imageEnv, ...api.environment, ...worker.environment }
  for (const name of Object.keys(variables)) {
    expect(readSettings({ [name]: '1234' }), name).not.toEqual(readSettings({}))
  }
  expect(api.ports).toEqual([`127.0.0.1:3000:${readSettings(imageEnv).port}`])
})

test('a service is given longer to stop than it may take', () => {
  for (const { stop_grace_period, environment } of [api, worker]) {
    const graceMs = Number(stop_grace_period.match(/^(\d+)s$/)[1]) * 1_000
    expect(graceMs).toBeGreaterThan(
      readSettings({ ...environment, INTURN_ADMIN_TOKEN: '', INTURN_ADMIN_READ_TOKEN: '' })
        .drainMs + 3_000,
    )
  }
})

test('no secret has a default or enters the image, and the stores keep their data', () => {
  const uses = read('compose.yaml').match(/\$\{.*?\}/g)
  expect(uses.filter((use) => !/^\$\{\w+:\?/.test(use))).toEqual([
    `\${INTURN_ADMIN_TOKEN:-}`,
    `\${INTURN_ADMIN_READ_TOKEN:-}`,
  ])
  expect(read('.dockerignore').split('\n')).toEqual(
    expect.arrayContaining(['**/.env', '**/.inturn']),
  )
  for (const name of ['postgres', 'redis']) {
    expect(services[name].volumes[0].split(':')[0]).toBeOneOf(Object.keys(volumes))
    expect(services[name].ports).toBeUndefined()
  }
})

test("the services' commands start, and pass the image's health check until they stop", async () => {
  const [, module] = api.command
  expect(existsSync(join(checkout, module))).toBe(true)
  expect([migrate, api, worker].map(({ command }) => command)).toEqual(
    ['migrate', 'api', 'worker'].map((role) => [role, module]),
  )
  expect(imageEnv.INTURN_WORKER_PORT).toBe(imageEnv.PORT)
  const [, ...healthCheck] = JSON.parse(argumentsOf('HEALTHCHECK')[0].replace(/^CMD /, ''))

  await using system = await startSystem({ app: module, apis: 0, workers: 0 })
  for (const start of [system.startApi, system.startWorker]) {
    const PORT = String(await freePort())
    const env = { ...imageEnv, HOST: '127.0.0.1', PORT, INTURN_WORKER_PORT: PORT }
    const service = await start(env)
    await run(process.execPath, healthCheck, { env })
    service.signal('SIGTERM')
    expect(await service.exited).toMatchObject({ code: 0 })
    await expect(run(process.execPath, healthCheck, { env })).rejects.toMatchObject({ code: 1 })
  }
})
