import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll } from 'vitest'

/** Returns a function that makes empty folders, which are removed when the test file ends. */
export function temporaryFolders(): () => Promise<string> {
  const folders: string[] = []
  afterAll(async () => {
    for (const folder of folders) await rm(folder, { recursive: true, force: true, maxRetries: 5 })
  })
  return async () => {
    const folder = await mkdtemp(join(tmpdir(), 'inturn-test-'))
    folders.push(folder)
    return folder
  }
}
