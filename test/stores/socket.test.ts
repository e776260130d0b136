import { chmod, mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startInturn } from '@inturn/test-support/command'
import { freshFolder, startPostgres } from '@inturn/test-support/stores'
import { linkedProject } from '@inturn/test-support/user-project'
import { expect, onTestFinished, test } from 'vitest'

test('the command reaches Postgres on a Unix socket, by the URL that psql takes', async () => {
  // The path of a socket must be short, and Postgres may run as another user.
  const sockets = await mkdtemp(join(tmpdir(), 'sockets-'))
  await chmod(sockets, 0o777)
  const settings = { unix_socket_directories: sockets }
  const server = await startPostgres({ directory: await freshFolder(), password: 'pw', settings })
  onTestFinished(async () => {
    await server.stop()
    await rm(sockets, { recursive: true })
  })
  const env = {
    DATABASE_URL: `postgres://postgres:pw@/postgres?host=${sockets}&port=${server.port}`,
  }
  const { code, stdout, stderr } = await startInturn(['migrate'], {
    cwd: await linkedProject(),
    env,
  }).ended
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' })
  expect(stdout).toContain("inturn's migration 1")
})
