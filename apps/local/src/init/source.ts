import { existsSync, readFileSync, statSync } from 'node:fs'
import { basename, isAbsolute, join, relative, resolve, sep } from 'node:path'
import { readManifest } from './json-file.ts'
import { ownManifest } from './packages.ts'

/**
 * Where a project installs inturn from. It is never a bare version, because inturn is not on npm.
 */
export interface Source {
  /** The value for `inturn` in the dependencies of package.json. */
  spec: string
  /** A copy of the tarball, by its path from the project's root. */
  files: Record<string, Buffer>
  /** The line that npm 12 needs in `.npmrc` before it installs from this kind of source. */
  npmSetting?: string
}

/** Returns the tarball or git URL that this copy was installed from, for a project in `root`. */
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

/**
 * Copies the tarball into the project, since a Docker build or a colleague cannot reach outside it.
 */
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
