// Runs an operator's command. Each command is an `Action`, which gets its connections from a
// `Session` and returns a `Report`. This file prints the report and sets the exit code.

import { userInfo } from 'node:os'
import { printable, printableLines } from '@inturn/common'
import {
  type Actor,
  type App,
  assertMigrated,
  chooseDatabase,
  chooseRedis,
  type DatabaseSource,
  explainOutage,
  type JobFilter,
  Operator,
  oneLine,
  ProblemError,
  runToExit,
} from '@inturn/core'
import { exitCodes } from './exit-codes.ts'
import { findStores } from './find-stores.ts'
import { reserveStdout } from './output.ts'
import { printableJson } from './text.ts'

/** All options of the operator's commands. */
export interface Flags extends Partial<Record<keyof JobFilter, string>> {
  json?: boolean
  app?: string | false
  all?: boolean
  yes?: boolean
  name?: string
  target?: string
  by?: string
  prefix?: string
  skipMissed?: boolean
  limit?: string
  cursor?: string
}

/** Opens the stores on demand, so that wrong usage is reported before anything is loaded. */
export interface Session {
  /** Who runs the command, for the record of actions. */
  actor: Actor
  database(): Promise<{ database: DatabaseSource; app: App | undefined }>
  operator(): Promise<Operator>
}

export interface Report<Value = unknown> {
  /** What `--json` prints. */
  value: Value
  /** Formats the value for people. Any text from users must be escaped with `printable`. */
  text(value: Value): string
  /** A note that is printed to stderr, unless the output is JSON. */
  remark?: string | undefined
  exitCode?: number
}

export type Action = (session: Session, args: string[], flags: Flags) => Promise<Report>

export function wrongUsage(remedy: string): ProblemError {
  return new ProblemError('invalid_request', remedy)
}

/** Runs a command, prints its report, and ends the process. */
export function runAction(action: Action, args: string[], flags: Flags): Promise<never> {
  return runToExit(async () => {
    const print = reserveStdout()
    await using session = openSession(flags)
    try {
      const { value, text, remark, exitCode } = await action(session, args, flags)
      process.exitCode = exitCode ?? exitCodes.done
      await print(flags.json ? printableJson(value) : printableLines(text(value)))
      if (remark && !flags.json) console.error(printable(remark))
    } catch (error) {
      const problem = error instanceof ProblemError ? error : undefined
      const message = oneLine(explainOutage(error))
      const problemExitCode = problem?.status === 400 ? exitCodes.usage : exitCodes.refused
      process.exitCode = problem && problem.status < 500 ? problemExitCode : exitCodes.failed
      console.error(`inturn: ${printable(message)}`)
      const code = problem?.code ?? 'unavailable'
      if (flags.json) await print(printableJson({ error: { code, message } }))
    }
  })
}

function openSession(flags: Flags): Session & AsyncDisposable {
  let operator: Operator | undefined
  // Nothing is logged, because the command's own output says what is wrong with a store.
  const logger = { info() {}, warn() {}, error() {} }
  return {
    actor: { via: 'command', user: osUserName() },
    async database() {
      const { module, settings } = await findStores(flags.app)
      const database = chooseDatabase(module, settings)
      await assertMigrated({ database })
      return { database, app: module.app }
    },
    async operator() {
      const { module, settings } = await findStores(flags.app)
      const database = chooseDatabase(module, settings)
      const [redis] = await Promise.all([
        chooseRedis(module, settings),
        assertMigrated({ database }),
      ])
      const { namespace } = settings
      operator = new Operator({ app: module.app, database, redis, namespace, logger })
      return operator
    },
    [Symbol.asyncDispose]: async () => await operator?.close(),
  }
}

function osUserName(): string | null {
  try {
    return userInfo().username
  } catch {
    // A container's user id often has no name.
    return null
  }
}
