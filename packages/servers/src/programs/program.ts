/** A program that inturn or its tests need, and where to get it. */
export interface Program {
  /**
   * Names the cache folder and the variable that overrides the search, such as `INTURN_REDIS_BIN`.
   */
  id: string
  /** The name to use in messages, such as "Redis or Valkey". */
  title: string
  /** The possible file names of the executable, in order of preference. */
  commands: string[]
  /**
   * Executables that must be in the same folder. Some distributions ship only part of a program.
   */
  companions?: string[]
  /**
   * Folders outside PATH to search. One `*` stands for a version, and the newest is tried first.
   */
  folders?: string[]
  minVersion?: string
  /** The arguments that make the program print its version. Defaults to `--version`. */
  versionArgs?: string[]
  packages: {
    debian: {
      /** Each pattern must match a whole package name. The newest match of each is unpacked. */
      patterns: string[]
      install: string
      /**
       * Subfolders to add to the library path, because the program expects them at an absolute
       * path.
       */
      libraryFolders?: string[]
    }
    /** A conda-forge match spec, such as `redis-server=8.2`. */
    conda?: string
    brew: string
    dnf: string
    apk: string
    pacman: string
  }
}

export interface Executable {
  path: string
  /** Environment variables that the executable needs, in addition to the caller's. */
  env: Record<string, string>
}

export interface Account {
  uid: number
  gid: number
}

/**
 * A problem that the user must fix on this machine. The message says how, so no stack is needed.
 */
export class LocalError extends Error {
  override readonly name = 'LocalError'
}
