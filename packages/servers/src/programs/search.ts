import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import type { Account, Executable, Program } from './program.ts'
import { run } from './run.ts'

const versionTimeoutMs = 30_000

export const compareVersions: (a: string, b: string) => number = new Intl.Collator('en', {
  numeric: true,
}).compare

export function pathFolders(): string[] {
  return (process.env.PATH ?? '').split(delimiter).filter((folder) => folder !== '')
}

export function isOnPath(command: string): boolean {
  return pathFolders().some((folder) => existsSync(join(folder, command)))
}

/** Returns the first copy of the program in these folders that is complete, new enough and runs. */
export async function searchFolders(
  program: Program,
  folders: string[],
  env: Executable['env'],
  account: Account | undefined,
): Promise<Executable | undefined> {
  for (const folder of folders.flatMap(expandVersions)) {
    for (const command of program.commands) {
      const executable = { path: join(folder, command), env }
      if (await isUsable(program, executable, account)) return executable
    }
  }
  return undefined
}

export async function isUsable(
  program: Program,
  executable: Executable,
  account: Account | undefined,
): Promise<boolean> {
  if (!existsSync(executable.path)) return false
  if (
    !(program.companions ?? []).every((name) => existsSync(siblingExecutable(executable, name)))
  ) {
    return false
  }
  // Only running the program reveals missing libraries, or a folder that the account cannot enter.
  const answer = await run(executable.path, program.versionArgs ?? ['--version'], {
    ...account,
    cwd: '/',
    env: { ...process.env, ...executable.env },
    timeout: versionTimeoutMs,
  }).catch(() => undefined)
  const version = answer?.stdout.match(/\d+(\.\d+)*/)?.[0]
  return version !== undefined && compareVersions(version, program.minVersion ?? '0') >= 0
}

/**
 * Returns the path of a sibling executable. Resolves symlinks, so both come from the same release.
 */
export function siblingExecutable(executable: Executable, name: string): string {
  return join(dirname(realpathSync(executable.path)), name)
}

function expandVersions(folder: string): string[] {
  const [, parent, prefix = '', rest = ''] = folder.match(/^(.*)\/([^/]*)\*(.*)$/) ?? []
  if (parent === undefined) return [folder]
  if (!existsSync(parent)) return []
  return readdirSync(parent)
    .filter((name) => name.startsWith(prefix))
    .sort((a, b) => compareVersions(b, a))
    .map((name) => join(parent, name, rest))
}
