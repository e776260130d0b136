// Finds out which of the user's files a process imports, or tries to import. Node also loads this
// file on its loader thread, where `initialize` and `resolve` are the hooks for ES modules.

import { statSync } from 'node:fs'
import { type InitializeHook, Module, type ResolveHook, register } from 'node:module'
import { dirname, isAbsolute, join, resolve as resolvePath, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads'

/** A file, and the version that it had just before it was read. */
export type FileVersion = [path: string, version: string]

const extensions = ['.ts', '.tsx', '.mts', '.cts', '.js', '.jsx', '.mjs', '.cjs', '.json']
const ownPackage = fileURLToPath(new URL('../..', import.meta.url))

/** Returns a text that changes whenever the file is saved. It is empty if there is no such file. */
export function versionOf(path: string): string {
  try {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false })
    return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.mtimeNs}` : ''
  } catch {
    return ''
  }
}

/**
 * Reports every import from now on, and returns a function that delivers the reports that are still
 * on their way. Call it before tsx is registered, so that it sees the paths that tsx tries.
 */
export function trackImports(report: (files: FileVersion[]) => void): () => void {
  const { port1, port2 } = new MessageChannel()
  register(import.meta.url, { data: port2, transferList: [port2] })
  port1.on('message', report).unref()
  trackRequires(report)
  return () => {
    for (let next = receiveMessageOnPort(port1); next; next = receiveMessageOnPort(port1)) {
      report(next.message)
    }
  }
}

/** Node 20 has no public hook for `require`, so this wraps the function that tsx wraps too. */
function trackRequires(report: (files: FileVersion[]) => void): void {
  type Resolve = (request: string, parent?: { filename?: string }, ...rest: unknown[]) => string
  const loader = Module as unknown as { _resolveFilename: Resolve }
  const next = loader._resolveFilename
  loader._resolveFilename = (request, parent, ...rest) => {
    try {
      const path = next.call(loader, request, parent, ...rest)
      reportUnseen([path], report)
      return path
    } catch (error) {
      if (request.startsWith('.') || isAbsolute(request)) {
        reportUnseen(candidatesFor(resolvePath(dirname(parent?.filename ?? '.'), request)), report)
      }
      throw error
    }
  }
}

let mainThread: MessagePort

export const initialize: InitializeHook<MessagePort> = (port) => {
  mainThread = port
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  const report = (files: FileVersion[]): void => mainThread.postMessage(files)
  try {
    const resolved = await next(specifier, context)
    if (resolved.url.startsWith('file:')) reportUnseen([fileURLToPath(resolved.url)], report)
    return resolved
  } catch (error) {
    // The error has the URL of a missing file, even if the specifier is an alias such as `#rules`.
    const url = String((error as { url?: unknown }).url)
    if (url.startsWith('file:')) reportUnseen(candidatesFor(fileURLToPath(url)), report)
    throw error
  }
}

/** Returns the files that could satisfy an import of a path that does not exist. */
function candidatesFor(path: string): string[] {
  const stems = [path.replace(/\.[cm]?jsx?$/, ''), join(path, 'index')]
  return [path, ...stems.flatMap((stem) => extensions.map((extension) => stem + extension))]
}

const seen = new Set<string>()

function reportUnseen(paths: string[], report: (files: FileVersion[]) => void): void {
  const unseen = paths.filter((path) => !seen.has(path) && isUsersFile(path))
  for (const path of unseen) seen.add(path)
  if (unseen.length > 0) report(unseen.map((path) => [path, versionOf(path)]))
}

function isUsersFile(path: string): boolean {
  return (
    isAbsolute(path) && !path.includes(`${sep}node_modules${sep}`) && !path.startsWith(ownPackage)
  )
}
