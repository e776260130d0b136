import { createRequire } from 'node:module'
import { join, relative, resolve, sep } from 'node:path'
import { readManifest } from './json-file.ts'

export interface Packages {
  dependencies: Record<string, string>
  devDependencies: Record<string, string>
}

const ownManifest = createRequire(import.meta.url).resolve('inturn/package.json')

/** What the starter needs beside inturn, in the versions that inturn is tested with. */
export function starterPackages(): Packages {
  const versions = readManifest(ownManifest)?.packages ?? {}
  const pick = (...names: string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, versions[name] as string]))
  return {
    dependencies: pick('drizzle-orm', 'zod'),
    devDependencies: pick('@types/node', 'drizzle-kit', 'tsx', 'typescript'),
  }
}

/**
 * The tarball or git URL that this copy was installed from, as a project in `root` would name it.
 * Never a bare version: the name `inturn` on npm is someone else's.
 */
export function ownSource(root: string): string | undefined {
  const [installer = '', inside] = ownManifest.split(`${sep}node_modules${sep}`)
  const source = inside && readManifest(join(installer, 'package.json'))?.packages.inturn
  if (!source) return undefined
  if (source.startsWith('file:')) {
    return `file:${relative(root, resolve(installer, source.slice('file:'.length)))}`
  }
  const hasCredentials = /https?:\/\/[^/]*@/.test(source)
  return /^(git|https?:|bitbucket:)/.test(source) && !hasCredentials ? source : undefined
}
