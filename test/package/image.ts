// Replays the Dockerfile without a Docker engine: each stage is a folder, and its commands run with
// this machine's Node and npm.

import { existsSync } from 'node:fs'
import { appendFile, cp, readFile } from 'node:fs/promises'
import { join, relative } from 'node:path'
import dockerignore from '@balena/dockerignore'
import { checkout, startCommand, succeed } from '@inturn/test-support/command'
import { createHttp } from '@inturn/test-support/http'
import {
  freshDatabase,
  freshFolder,
  freshNamespace,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { DockerfileParser } from 'dockerfile-ast'
import { expect } from 'vitest'

interface Image {
  folder: string
  env: Record<string, string>
  entrypoint: string[]
}

/** Builds the image of a project that `inturn init` made, and has its commands run a job. */
export async function checkImage(project: string, npmEnv: NodeJS.ProcessEnv = {}): Promise<void> {
  await appendFile(join(project, '.npmrc'), '\n//registry.invalid/:_authToken=secret\n')
  await appendFile(join(project, '.env'), 'POSTGRES_PASSWORD=secret\n')
  const { folder: cwd, entrypoint, ...image } = await buildImage(project, npmEnv)
  const unwanted = ['.npmrc', '.env', '.inturn', 'node_modules/drizzle-kit']
  expect(unwanted.filter((path) => existsSync(join(cwd, path)))).toEqual([])

  const env = {
    ...image.env,
    DATABASE_URL: await freshDatabase(),
    REDIS_URL: testRedisUrl(),
    INTURN_NAMESPACE: freshNamespace(),
    HOST: '127.0.0.1',
    PORT: '0',
    INTURN_WORKER_PORT: '0',
  }
  const [program = '', ...args] = entrypoint
  await succeed(program, [...args, 'migrate', 'app.ts'], { cwd, env })
  const api = startCommand(program, [...args, 'api', 'app.ts'], { cwd, env })
  const worker = startCommand(program, [...args, 'worker', 'app.ts'], { cwd, env })
  const [{ url }] = await Promise.all([api.logged('listening'), worker.logged('ready')])
  const job = await createHttp(() => [url]).call('deposit', { walletId: 'ada', cents: 7 })
  expect(job.result).toEqual({ balance: 7 })
}

/** Builds the image of inturn's own checkout, and has it migrate the examples. */
export async function checkOwnImage(clone: string): Promise<void> {
  const { folder: cwd, entrypoint, env } = await buildImage(clone, {})
  expect(existsSync(join(cwd, 'node_modules/vitest'))).toBe(false)
  const [program = '', ...args] = entrypoint
  await succeed(program, [...args, 'migrate', 'examples/app.ts'], {
    cwd,
    env: { ...env, DATABASE_URL: await freshDatabase() },
  })
}

async function buildImage(context: string, npmEnv: NodeJS.ProcessEnv): Promise<Image> {
  const read = (name: string) => readFile(join(checkout, name), 'utf8')
  const ignored = dockerignore({ ignorecase: false }).add(await read('.dockerignore'))
  const isSent = (path: string) => path === context || !ignored.ignores(relative(context, path))
  const stages = new Map<string, string>()
  let image: Image
  let runEnv: NodeJS.ProcessEnv

  for (const instruction of DockerfileParser.parse(await read('Dockerfile')).getInstructions()) {
    const keyword = instruction.getKeyword()
    const text = instruction.getArgumentsContent() ?? ''
    if (keyword === 'FROM') {
      const [base = '', , name = ''] = text.split(' ')
      image = { folder: await freshFolder(), env: {}, entrypoint: [] }
      stages.set(`--from=${name}`, image.folder)
      const lacksGit = /slim|alpine/.test(base) && { npm_config_git: 'false' }
      runEnv = { ...npmEnv, ...lacksGit, npm_config_prefer_offline: 'true' }
    } else if (keyword === 'COPY') {
      const stage = stages.get(instruction.getTextContent().split(' ')[1])
      expect(text).toBe(stage ? '/app .' : '. .')
      if (stage) await succeed('cp', ['-RP', `${stage}/.`, '.'], { cwd: image.folder })
      else await cp(context, image.folder, { recursive: true, filter: isSent })
    } else if (keyword === 'RUN') {
      await succeed('sh', ['-c', text], { cwd: image.folder, env: { ...runEnv, ...image.env } })
    } else if (keyword === 'ENV') {
      Object.assign(image.env, Object.fromEntries(text.split(' ').map((pair) => pair.split('='))))
    } else if (keyword === 'ENTRYPOINT') {
      image.entrypoint = JSON.parse(text)
    } else {
      expect(['WORKDIR', 'USER', 'EXPOSE', 'HEALTHCHECK', 'CMD']).toContain(keyword)
    }
  }
  return image
}
