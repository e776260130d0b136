import type { Executable, Program } from './program.ts'

/** A way to put a program into a folder, with no privileges and no change to the system. */
export interface Installer {
  /** Completes "Installing a private copy from …". */
  origin: string
  canInstall(program: Program): boolean
  install(program: Program, prefix: string): Promise<void>
  /** Where the executables of a finished install are, and what they need to run. */
  layout(program: Program, prefix: string): { folders: string[]; env: Executable['env'] }
}
