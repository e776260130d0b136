import { existsSync } from 'node:fs'
import { chmod, mkdir, mkdtemp, rename, rm, symlink } from 'node:fs/promises'
import { homedir } from 'node:os'
import { basename, join, resolve } from 'node:path'
import { printable } from '@inturn/common'
import { conda } from './conda.ts'
import { debian } from './debian.ts'
import { type Account, type Executable, LocalError, type Program } from './program.ts'
import { lastErrorLines } from './run.ts'
import { isOnPath, isUsable, pathFolders, searchFolders } from './search.ts'

const installers = { debian, conda }
const allSources = ['system', 'debian', 'conda'] as const

export type Source = (typeof allSources)[number]

export interface FindOptions {
  /** Where to look. Defaults to `INTURN_PROGRAM_SOURCES`, or to all sources. */
  sources?: readonly Source[]
  /** The account that will run the program, if it is not this process's own. */
  account?: Account | undefined
}

/**
 * Finds a program on the machine. If there is none, installs a private copy and prints a notice.
 */
export async function findProgram(
  program: Program,
  { sources = configuredSources(), account }: FindOptions = {},
): Promise<Executable> {
  const chosen = process.env[overrideName(program)]
  if (chosen) return checkOverride(program, { path: resolve(chosen), env: {} }, account)

  if (sources.includes('system')) {
    const folders = [...pathFolders(), ...(program.folders ?? [])]
    const found = await searchFolders(program, folders, {}, account)
    if (found) return found
  }

  const installable = sources.filter((source) => source !== 'system')
  for (const source of installable) {
    const cached = await searchInstall(program, source, installLink(program, source), account)
    if (cached) return cached
  }

  const failures: string[] = []
  for (const source of installable.filter((source) => installers[source].canInstall(program))) {
    try {
      return await install(program, source, account)
    } catch (error) {
      failures.push(
        ` Installing from ${installers[source].origin} failed: ${lastErrorLines(error)}`,
      )
    }
  }
  throw new LocalError(`${wanted(program)} was not found. ${advice(program)}${failures.join('')}`)
}

async function install(
  program: Program,
  source: keyof typeof installers,
  account: Account | undefined,
): Promise<Executable> {
  const link = installLink(program, source)
  const installer = installers[source]
  console.error(
    `Installing a private copy of ${program.title} from ${installer.origin} in ${printable(link)}`,
  )
  await mkdir(cacheFolder(), { recursive: true })
  // A conda prefix cannot be moved, so each install gets its own folder, and a symlink to it is
  // made once it works. That way no process sees an interrupted or concurrent install half done.
  const prefix = await mkdtemp(`${link}-`)
  try {
    await chmod(prefix, 0o755)
    await installer.install(program, prefix)
    const executable = await searchInstall(program, source, prefix, account)
    if (!executable) throw new Error(`it is too old, or cannot run from ${cacheFolder()}.`)
    await symlink(basename(prefix), `${prefix}.link`)
    await rename(`${prefix}.link`, link)
    return executable
  } catch (error) {
    await rm(prefix, { recursive: true, force: true })
    throw error
  }
}

async function searchInstall(
  program: Program,
  source: keyof typeof installers,
  prefix: string,
  account: Account | undefined,
): Promise<Executable | undefined> {
  if (!existsSync(prefix)) return undefined
  const { folders, env } = installers[source].layout(program, prefix)
  return searchFolders(program, folders, env, account)
}

function installLink(program: Program, source: Source): string {
  return join(cacheFolder(), `${program.id}-${source}`)
}

function cacheFolder(): string {
  if (process.env.INTURN_CACHE_DIR) return resolve(process.env.INTURN_CACHE_DIR)
  // The account that Postgres runs as cannot read root's home folder.
  if (process.getuid?.() === 0) return '/var/cache/inturn'
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'inturn')
}

function configuredSources(): readonly Source[] {
  const setting = process.env.INTURN_PROGRAM_SOURCES
  if (!setting) return allSources
  return setting.split(',').map((name) => {
    const source = allSources.find((known) => known === name.trim())
    if (source) return source
    throw new LocalError(`INTURN_PROGRAM_SOURCES must list some of ${allSources.join(',')}.`)
  })
}

async function checkOverride(
  program: Program,
  executable: Executable,
  account: Account | undefined,
): Promise<Executable> {
  if (await isUsable(program, executable, account)) return executable
  const runner = account ? ' that every user may run' : ''
  throw new LocalError(
    `${overrideName(program)} names ${executable.path}, which is not ${wanted(program)}${runner}. ` +
      `Set it to the path of ${program.commands[0]}, or unset it.`,
  )
}

function overrideName(program: Program): string {
  return `INTURN_${program.id.toUpperCase().replaceAll(/\W/g, '_')}_BIN`
}

function wanted({ title, minVersion }: Program): string {
  return minVersion ? `${title} ${minVersion} or later` : title
}

function advice(program: Program): string {
  const { debian, dnf, apk, pacman, brew } = program.packages
  if (process.platform === 'win32') return 'On Windows, run this inside WSL.'
  if (process.platform === 'darwin') return `Install it with \`brew install ${brew}\`.`
  const command = Object.entries({
    'apt-get': `install ${debian.install}`,
    dnf: `install ${dnf}`,
    apk: `add ${apk}`,
    pacman: `-S ${pacman}`,
  }).find(([manager]) => isOnPath(manager))
  return command
    ? `Install it with \`sudo ${command.join(' ')}\`.`
    : `Install it, and put it on PATH or name it in ${overrideName(program)}.`
}
