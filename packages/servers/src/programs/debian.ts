import { existsSync, readdirSync } from 'node:fs'
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises'
import { delimiter, join } from 'node:path'
import type { Installer } from './installer.ts'
import { lastErrorLines, run } from './run.ts'
import { compareVersions, isOnPath } from './search.ts'

/** Downloads apt packages and their missing dependencies, and unpacks them without root. */
export const debian: Installer = {
  origin: "this system's apt packages",

  canInstall: () => ['apt-get', 'apt-cache', 'dpkg-deb'].every(isOnPath),

  async install(program, prefix) {
    const apt = join(prefix, 'apt')
    const config = await writePrivateConfig(apt)
    // Carry on if the update fails: one broken third-party source fails it, even though the lists
    // that are needed have arrived.
    const updateProblem = await run('apt-get', ['-c', config, 'update']).then(
      ({ stderr }) => stderr.trim().split('\n')[0],
      lastErrorLines,
    )
    const names: string[] = []
    for (const pattern of program.packages.debian.patterns) {
      const name = await newestMatch(config, pattern)
      if (!name) throw new Error(`apt found no package that matches ${pattern}. ${updateProblem}`)
      names.push(name)
    }
    const download = ['--yes', '--download-only', '--reinstall', '--no-install-recommends']
    await run('apt-get', ['-c', config, 'install', ...download, ...names])

    const archives = join(apt, 'archives')
    for (const file of await readdir(archives)) {
      if (file.endsWith('.deb')) await run('dpkg-deb', ['-x', join(archives, file), prefix])
    }
    await rm(apt, { recursive: true })
  },

  layout(program, prefix) {
    const folders = ['/usr/bin', '/usr/sbin', ...(program.folders ?? [])]
    const subfolders = ['', ...(program.packages.debian.libraryFolders ?? [])]
    const libraries = [join(prefix, 'usr/lib'), join(prefix, 'lib')]
      .filter((folder) => existsSync(folder))
      .flatMap((folder) => [
        folder,
        ...readdirSync(folder)
          .filter((name) => name.includes('-linux-'))
          .map((name) => join(folder, name)),
      ])
      .flatMap((folder) => subfolders.map((name) => join(folder, name)))
    const data = join(prefix, 'usr/share')
    return {
      folders: folders.map((folder) => join(prefix, folder)),
      env: {
        LD_LIBRARY_PATH: libraries.join(delimiter),
        // fontconfig searches XDG_DATA_HOME even on a system that has no font configuration.
        ...(existsSync(join(data, 'fonts')) && { XDG_DATA_HOME: data }),
      },
    }
  },
}

/**
 * Gives apt private package lists, so that it needs neither root nor an earlier `apt-get update`.
 */
async function writePrivateConfig(folder: string): Promise<string> {
  await mkdir(join(folder, 'lists/partial'), { recursive: true })
  await mkdir(join(folder, 'archives/partial'), { recursive: true })
  const config = join(folder, 'apt.conf')
  const lines = [
    `Dir::State::Lists "${folder}/lists";`,
    `Dir::State::extended_states "${folder}/extended_states";`,
    `Dir::Cache "${folder}";`,
    `Dir::Cache::Archives "${folder}/archives";`,
    'Debug::NoLocking "true";',
    // Clear the system's hooks, which would change the system's own caches.
    '#clear APT::Update::Pre-Invoke;',
    '#clear APT::Update::Post-Invoke;',
    '#clear APT::Update::Post-Invoke-Success;',
  ]
  await writeFile(config, `${lines.join('\n')}\n`)
  return config
}

async function newestMatch(config: string, pattern: string): Promise<string | undefined> {
  const { stdout } = await run('apt-cache', ['-c', config, 'search', '-n', `^${pattern}$`])
  const whole = new RegExp(`^${pattern}$`)
  return stdout
    .split('\n')
    .map((line) => line.split(' ')[0] ?? '')
    .filter((name) => whole.test(name))
    .sort(compareVersions)
    .at(-1)
}
