import { mkdir, readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, succeed } from '@inturn/test-support/command'
import { freshFolder } from '@inturn/test-support/stores'

/** The commit of release 0.1.0. */
const previousCommit = '7eab845'

const quickly = ['--prefer-offline', '--no-audit', '--no-fund']

/** Returns the previous release's tarball, which is built from the git history once and cached. */
export async function packPrevious(): Promise<string> {
  const cache = join(checkout, 'node_modules/.cache/inturn', previousCommit)
  await mkdir(cache, { recursive: true })
  if ((await readdir(cache)).length === 0) {
    const cwd = await freshFolder()
    const archive = join(await freshFolder(), 'source.tar')
    await succeed('git', ['archive', '--output', archive, previousCommit], { cwd: checkout })
    await succeed('tar', ['-xf', archive], { cwd })
    await succeed('npm', ['ci', '--ignore-scripts', ...quickly], { cwd })
    await succeed('npm', ['pack', '--pack-destination', cache], { cwd })
  }
  return await onlyFileIn(cache)
}

export async function packCurrent(): Promise<string> {
  const folder = await freshFolder()
  await succeed('npm', ['pack', '--pack-destination', folder], { cwd: checkout })
  return await onlyFileIn(folder)
}

export async function install(project: string, tarball: string): Promise<void> {
  await succeed('npm', ['install', tarball, ...quickly], { cwd: project })
}

async function onlyFileIn(folder: string): Promise<string> {
  const [name] = await readdir(folder)
  return join(folder, name)
}
