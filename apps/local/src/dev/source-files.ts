import { existsSync } from 'node:fs'
import { dirname, resolve, sep } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { printable } from '@inturn/common'
import { oneLine } from '@inturn/core'
import { type FSWatcher, watch } from 'chokidar'
import { type FileVersion, versionOf } from './imports.ts'

/** Saves that follow each other within this time cause one reload. */
const quietMs = 200
/** The files that are reported within this time are added to the watcher together. */
const rewatchDelayMs = 50

/**
 * The files from which one version of the app was loaded, including those that were missing. The
 * watcher only says when to look. Comparing versions decides whether a file has changed, so an edit
 * counts even if it was made before the file was watched.
 */
export class SourceFiles {
  readonly #versions = new Map<string, string>()
  /** The files of the previous version that this one has not asked for so far. */
  readonly #inherited: Set<string>
  readonly #change = new AbortController()
  #watcher: FSWatcher | undefined
  #rewatchTimer: NodeJS.Timeout | undefined
  #isClosed = false

  /** It watches the previous version's files too, because loading may fail before it reaches them. */
  constructor(previous?: SourceFiles) {
    this.#inherited = new Set(previous ? previous.#versions.keys() : [])
    for (const path of this.#inherited) this.#versions.set(path, versionOf(path))
    this.#rewatchSoon()
  }

  /** Aborts at the first change. Its reason is the file's path. */
  get changed(): AbortSignal {
    return this.#change.signal
  }

  add(files: FileVersion[]): void {
    for (const [path, version] of files) {
      this.#inherited.delete(path)
      const known = this.#versions.get(path)
      if (known === undefined) {
        this.#versions.set(path, version)
        this.#rewatchSoon()
      } else if (known !== version) {
        this.#change.abort(path)
      }
    }
  }

  /** Stops watching the files that only the previous version used. */
  dropInherited(): void {
    for (const path of this.#inherited) this.#versions.delete(path)
    this.#inherited.clear()
  }

  /** Looks for a change now, without waiting for the watcher. */
  check(): void {
    for (const path of this.#versions.keys()) this.#checkFile(path)
  }

  /** Waits until the files have stayed the same for a moment. */
  async settle(): Promise<void> {
    const read = (): string => [...this.#versions.keys()].map(versionOf).join()
    for (let before: string | undefined, now = read(); now !== before; now = read()) {
      before = now
      await sleep(quietMs)
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true
    clearTimeout(this.#rewatchTimer)
    await this.#watcher?.close()
  }

  #checkFile(path: string): void {
    const known = this.#versions.get(path)
    if (known !== undefined && known !== versionOf(path)) this.#change.abort(path)
  }

  #rewatchSoon(): void {
    if (this.#isClosed) return
    this.#rewatchTimer ??= setTimeout(() => {
      this.#rewatchTimer = undefined
      this.#rewatch()
    }, rewatchDelayMs)
  }

  /** Watches folders and not files, because a file may be missing or be replaced by a rename. */
  #rewatch(): void {
    const paths = [...this.#versions.keys()]
    const wanted = new Set(paths.flatMap(withAncestors))
    void this.#watcher?.close()
    this.#watcher = watch([...new Set(paths.map(rootOf))], {
      ignored: (path) => !wanted.has(resolve(path)),
      ignoreInitial: true,
    })
      .on('ready', () => this.check())
      .on('all', () => this.check())
      .on('error', (error) => {
        console.error(
          `inturn: Cannot watch the app's files (${printable(oneLine(error))}). Start again with CHOKIDAR_USEPOLLING=1.`,
        )
      })
  }
}

function withAncestors(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...withAncestors(dirname(path))]
}

/** Returns the folder from which to watch a file. */
function rootOf(path: string): string {
  if (path.startsWith(process.cwd() + sep)) return process.cwd()
  return withAncestors(dirname(path)).find((folder) => existsSync(folder)) as string
}
