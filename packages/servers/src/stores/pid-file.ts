import { readFile } from 'node:fs/promises'
import { run } from '../programs/run.ts'

/** Returns the contents of a pid file. It includes the start time, because pids are reused. */
export async function describeProcess(pid: number): Promise<string> {
  return `${pid}\n${await startTimeOf(pid)}\n`
}

/** Returns the pid in a file from `describeProcess`, if that same process is still running. */
export async function livePid(file: string): Promise<number | undefined> {
  const [first, startTime] = (await readFile(file, 'utf8').catch(() => '')).split('\n')
  const pid = Number(first)
  if (!Number.isInteger(pid) || pid <= 0 || !startTime) return undefined
  return (await startTimeOf(pid)) === startTime ? pid : undefined
}

/** Returns undefined if the process has exited, even if it is still a zombie. */
async function startTimeOf(pid: number): Promise<string | undefined> {
  try {
    if (process.platform !== 'linux') {
      const { stdout } = await run('ps', ['-o', 'state=,lstart=', '-p', String(pid)])
      const [state, ...started] = stdout.trim().split(/\s+/)
      return state?.startsWith('Z') ? undefined : started.join(' ')
    }
    // Read /proc, because small Linux images have no `ps`. The state is the first field after the
    // process's name, and the start time is 19 fields later.
    const stat = await readFile(`/proc/${pid}/stat`, 'utf8')
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    const boot = await readFile('/proc/sys/kernel/random/boot_id', 'utf8')
    return fields[0] === 'Z' ? undefined : `${boot.trim()} ${fields[19]}`
  } catch {
    return undefined
  }
}
