import { readFile } from 'node:fs/promises'
import { run } from '../programs/run.ts'

/** Pids are reused, so a pid file also records when its process began. */
export async function describeProcess(pid: number): Promise<string> {
  return `${pid}\n${await birthOf(pid)}\n`
}

/** The pid in a file of `describeProcess`, if that very process still runs. */
export async function livePid(file: string): Promise<number | undefined> {
  const [first, birth] = (await readFile(file, 'utf8').catch(() => '')).split('\n')
  const pid = Number(first)
  if (!Number.isInteger(pid) || pid <= 0 || !birth) return undefined
  return (await birthOf(pid)) === birth ? pid : undefined
}

/** Nothing for a process that has ended, even if nobody has reaped it. */
async function birthOf(pid: number): Promise<string | undefined> {
  try {
    if (process.platform !== 'linux') {
      const { stdout } = await run('ps', ['-o', 'state=,lstart=', '-p', String(pid)])
      const [state, ...started] = stdout.trim().split(/\s+/)
      return state?.startsWith('Z') ? undefined : started.join(' ')
    }
    // Small Linux images have no `ps`. After the name come the state and, 19 on, the start time.
    const stat = await readFile(`/proc/${pid}/stat`, 'utf8')
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    const boot = await readFile('/proc/sys/kernel/random/boot_id', 'utf8')
    return fields[0] === 'Z' ? undefined : `${boot.trim()} ${fields[19]}`
  } catch {
    return undefined
  }
}
