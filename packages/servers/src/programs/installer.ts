import type { Executable, Program } from './program.ts'

/** A way to put a program into a folder, with no privileges and no change to the system. */
export interface Installer {
  /** The source's name, as it appears in "Installing a private copy of Redis from …". */
  origin: string
  canInstall(program: Program): boolean
  install(program: Program, prefix: string): Promise<void>
  /** Returns the folders of a finished install's executables, and the variables that they need. */
  layout(program: Program, prefix: string): { folders: string[]; env: Executable['env'] }
}
