import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import type { Installer } from './installer.ts'
import { run } from './run.ts'
import { isOnPath } from './search.ts'

/** Installs a program from conda-forge with micromamba. */
export const conda: Installer = {
  origin: 'conda-forge',

  canInstall: (program) => program.packages.conda !== undefined && isOnPath('micromamba'),

  async install(program, prefix) {
    const downloads = join(prefix, 'downloads')
    await run('micromamba', [
      ...['create', '--yes', '--quiet', '--root-prefix', downloads],
      ...['--prefix', join(prefix, 'env'), '--override-channels', '--channel', 'conda-forge'],
      program.packages.conda ?? program.id,
    ])
    await rm(downloads, { recursive: true, force: true })
  },

  layout: (_program, prefix) => ({ folders: [join(prefix, 'env/bin')], env: {} }),
}
