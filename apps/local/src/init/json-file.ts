import { existsSync, readFileSync } from 'node:fs'
import { LocalError } from '@inturn/servers'
import { z } from 'zod'

const packages = z.record(z.string(), z.string()).optional()
const manifestShape = z.object({
  type: z.string().optional(),
  dependencies: packages,
  devDependencies: packages,
})

export interface Manifest {
  isModule: boolean
  /** The versions of all dependencies and devDependencies, by package name. */
  packages: Record<string, string>
}

export function jsonFile(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`
}

/** Reads a package.json. Returns undefined if the file does not exist. */
export function readManifest(path: string): Manifest | undefined {
  if (!existsSync(path)) return undefined
  try {
    // trim() also removes a byte order mark, which npm allows.
    const manifest = manifestShape.parse(JSON.parse(readFileSync(path, 'utf8').trim()))
    const { type, dependencies, devDependencies } = manifest
    return { isModule: type === 'module', packages: { ...devDependencies, ...dependencies } }
  } catch (error) {
    const reason = error instanceof z.ZodError ? z.prettifyError(error) : Object(error).message
    throw new LocalError(`Cannot read ${path} (${reason}). Fix it and run \`inturn init\` again.`)
  }
}
