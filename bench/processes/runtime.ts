import { execFileSync } from 'node:child_process'
import { findProgram, LocalError, type Program } from '@inturn/servers'

/** New enough for pg-boss, and to run TypeScript with no loader to swell a worker's memory. */
const node: Program = {
  id: 'node',
  title: 'Node',
  commands: ['node'],
  minVersion: '22.18',
  packages: {
    debian: { patterns: [], install: 'nodejs' },
    conda: 'nodejs=24',
    brew: 'node',
    dnf: 'nodejs',
    apk: 'nodejs',
    pacman: 'nodejs',
  },
}

/** The default up to Node 22. With that of 24, importing drizzle alone leaves 200 MB resident. */
export const youngHeapFlag = '--max-semi-space-size=16'

export interface Runtime {
  execPath: string
  execArgv: string[]
  version: string
  runsPgBoss: boolean
}

/** The Node that is running, whatever its age. */
export const thisRuntime: Runtime = {
  execPath: process.execPath,
  execArgv: [youngHeapFlag, '--import', import.meta.resolve('tsx')],
  version: process.version,
  runsPgBoss: false,
}

/** One Node for all contenders, so that none has a faster V8 than another. */
export async function findRuntime(): Promise<Runtime> {
  try {
    const { path } = await findProgram(node, { sources: ['system', 'conda'] })
    const version = execFileSync(path, ['--version'], { encoding: 'utf8' }).trim()
    return { execPath: path, execArgv: [youngHeapFlag], version, runsPgBoss: true }
  } catch (error) {
    if (!(error instanceof LocalError)) throw error
    console.error(`Leaving out pg-boss. ${error.message}`)
    return thisRuntime
  }
}
