import { existsSync, readFileSync, statSync } from 'node:fs'
import { basename, isAbsolute, join, relative, resolve, sep } from 'node:path'
import { readManifest } from './json-file.ts'
import { ownManifest } from './packages.ts'

/** How a project installs inturn. Never by a bare version: the name is not published on npm. */
export interface Source {
  /** What package.json names. */
  spec: string
  /** A copy of the tarball, by its path from the project's root. */
  files: Record<string, Buffer>
  /** The line of `.npmrc` without which npm 12 refuses this kind of source. */
  npmSetting?: string
}

/** The tarball or git URL that this copy was installed from, as a project in `root` would name it. */
export function ownSource(root: string): Source | undefined {
  const [installer = '', inside] = ownManifest.split(`${sep}node_modules${sep}`)
  const spec = inside && readManifest(join(installer, 'package.json'))?.packages.inturn
  if (!spec) return undefined
  if (spec.startsWith('file:')) return tarballSource(root, resolve(installer, spec.slice(5)))

  const hasCredentials = /https?:\/\/[^/]*@/.test(spec)
  if (hasCredentials || !/^(git|https?:|bitbucket:)/.test(spec)) return undefined
  const isRemoteTarball = /^https?:/.test(spec) && !/\.git(#|$)/.test(spec)
  return { spec, files: {}, npmSetting: isRemoteTarball ? 'allow-remote=root' : 'allow-git=root' }
}

/** The project gets a copy, since neither a Docker build nor a colleague can reach a file outside it. */
function tarballSource(root: string, path: string): Source {
  const fromRoot = relative(root, path)
  const inPlace = { spec: `file:${fromRoot}`, files: {} }
  const isOutside = fromRoot.startsWith(`..${sep}`) || isAbsolute(fromRoot)
  if (!isOutside || !isFile(path)) return inPlace

  const copy = `vendor/${basename(path)}`
  const bytes = readFileSync(path)
  const target = join(root, copy)
  const isTaken = existsSync(target) && !(isFile(target) && readFileSync(target).equals(bytes))
  if (isTaken || isFile(join(root, 'vendor'))) return inPlace
  return { spec: `file:${copy}`, files: { [copy]: bytes } }
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile()
}
