import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { freshFolder } from '@inturn/test-support/stores'
import type { System } from '@inturn/test-support/system'
import { onTestFinished } from 'vitest'
import type { Step } from './app.ts'

export const scriptedApp = 'test/apps/scripted/app.ts'

export const write: Step = { do: 'write' }

/** A step that holds a handler until `open()`, or until the test ends. */
export async function createGate(): Promise<{ step: Step; open(): void }> {
  const gate = join(await freshFolder(), 'open')
  const open = () => writeFileSync(gate, '')
  onTestFinished(open)
  return { step: { do: 'waitAt', gate }, open }
}

/** The writes that landed on a key, in the order in which they were made. */
export async function writesOn({ sql }: System, key: string) {
  const rows = await sql<{ label: string; jobId: string; runId: string }[]>`
    select label, job_id as "jobId", run_id as "runId" from writes
    where key = ${key} order by position`
  return [...rows]
}

export async function labelsOn(system: System, key: string): Promise<string[]> {
  return (await writesOn(system, key)).map(({ label }) => label)
}

/** Every start of a job's handler that has been logged so far, whether or not it counted. */
export function startsOf(system: System, { id }: { id: string }) {
  return system.logs({ msg: 'run started', jobId: id })
}
