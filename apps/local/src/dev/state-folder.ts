import { randomBytes } from 'node:crypto'
import { existsSync } from 'node:fs'
import { link, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describeProcess, LocalError, livePid } from '@inturn/servers'
import { z } from 'zod'

// This is long enough for an earlier `inturn dev` that is already stopping to finish.
const claimTimeoutMs = 2_000

const secretsShape = z.object({ postgres: z.string(), redis: z.string(), adminToken: z.string() })

/**
 * The `.inturn` folder, where `dev` keeps data across restarts. Only one run may use it at a time.
 */
export interface StateFolder {
  path: string
  secrets: z.infer<typeof secretsShape>
  release(): Promise<void>
}

export async function claimStateFolder(): Promise<StateFolder> {
  const path = resolve('.inturn')
  await mkdir(path, { recursive: true, mode: 0o700 })
  await writeFile(join(path, '.gitignore'), '*\n')
  const lock = join(path, 'dev.pid')
  await claim(lock)
  return {
    path,
    secrets: await loadOrCreateSecrets(path),
    release: () => rm(lock, { force: true }),
  }
}

async function claim(lock: string): Promise<void> {
  // Creating a hard link is atomic, so no process can mistake a half-written lock file for a stale
  // one.
  const draft = `${lock}.${process.pid}`
  await writeFile(draft, await describeProcess(process.pid))
  const deadline = Date.now() + claimTimeoutMs
  try {
    while (!(await tryLink(draft, lock))) {
      const holder = await livePid(lock)
      if (holder === undefined) {
        await rename(draft, lock)
        // Two processes may both replace a stale lock file. Wait and check, because the later one
        // wins.
        await sleep(200)
        if ((await livePid(lock)) === process.pid) return
        await writeFile(draft, await describeProcess(process.pid))
      } else if (Date.now() > deadline) {
        throw new LocalError(
          `\`inturn dev\` already runs in this folder, as process ${holder}. Use it, or stop it first.`,
        )
      } else {
        await sleep(100)
      }
    }
  } finally {
    await rm(draft, { force: true })
  }
}

async function tryLink(from: string, to: string): Promise<boolean> {
  try {
    await link(from, to)
    return true
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false
    throw error
  }
}

async function loadOrCreateSecrets(folder: string): Promise<StateFolder['secrets']> {
  const file = join(folder, 'secrets.json')
  if (!existsSync(file) && !existsSync(join(folder, 'postgres'))) {
    const secret = () => randomBytes(16).toString('hex')
    const secrets = { postgres: secret(), redis: secret(), adminToken: secret() }
    await writeFile(`${file}.new`, JSON.stringify(secrets, null, 2), { mode: 0o600, flush: true })
    await rename(`${file}.new`, file)
  }
  try {
    return secretsShape.parse(JSON.parse(await readFile(file, 'utf8')))
  } catch {
    throw new LocalError(
      `${file} is lost or damaged. Restore it, or delete ${folder} and its data.`,
    )
  }
}
