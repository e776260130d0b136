import { createRequire } from 'node:module'
import { readManifest } from './json-file.ts'

export interface Packages {
  dependencies: Record<string, string>
  devDependencies: Record<string, string>
}

export const ownManifest: string = createRequire(import.meta.url).resolve('inturn/package.json')

/** Returns the starter app's other dependencies, in the versions that inturn is tested with. */
export function starterPackages(): Packages {
  const versions = readManifest(ownManifest)?.packages ?? {}
  const pick = (...names: string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, versions[name] as string]))
  return {
    dependencies: pick('drizzle-orm', 'zod'),
    devDependencies: pick('@types/node', 'drizzle-kit', 'tsx', 'typescript'),
  }
}
