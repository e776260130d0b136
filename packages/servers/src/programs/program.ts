/** A program that inturn or its tests need, and where to get it. */
export interface Program {
  /** Names its cache folder and its override: `redis` is overridden by `INTURN_REDIS_BIN`. */
  id: string
  /** For messages, such as "Redis or Valkey". */
  title: string
  /** File names of the executable, best first. */
  commands: string[]
  /** Executables that must stand beside it. Distributions ship some clients without the server. */
  companions?: string[]
  /** Folders off PATH where packages put it. One `*` stands for a version, newest first. */
  folders?: string[]
  minVersion?: string
  /** What makes it print its version, if not `--version`. */
  versionArgs?: string[]
  packages: {
    debian: {
      /** Each matches whole package names, and its newest match is unpacked. */
      patterns: string[]
      install: string
      /** Subfolders of the library folder that its libraries look for by an absolute path. */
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
  /** Variables that it needs, on top of the caller's. */
  env: Record<string, string>
}

export interface Account {
  uid: number
  gid: number
}

/** Something on this machine has to change. The message says what, and is all a user needs. */
export class LocalError extends Error {
  override readonly name = 'LocalError'
}
