import { setTimeout as sleep } from 'node:timers/promises'
import type { Probe } from './history.ts'
import type { Member } from './rig/member.ts'
import { adminToken } from './rig/rig.ts'

/** Prometheus's own default. */
const timeoutMs = 10_000
const pauseMs = 400
const pathsByRole = {
  worker: ['/metrics'],
  api: ['/metrics', '/admin/status', '/admin/jobs', '/admin/keys', '/admin/keys/account:a0'],
}

/** Scrapes every process, and reads `/admin`, with no retry. */
export async function probeMembers(members: Member[], probes: Probe[], finishing: AbortSignal) {
  await Promise.all(
    members.map(async (member) => {
      const paths = pathsByRole[member.role]
      for (let count = 0; !finishing.aborted; count++) {
        const path = paths[count % paths.length]
        const beganAt = performance.now()
        const answer = member.url && (await ask(`${member.url}${path}`))
        const endedAt = performance.now()
        if (answer) probes.push({ member: member.name, path, beganAt, endedAt, ...answer })
        await sleep(member.role === 'api' ? pauseMs : 2 * pauseMs)
      }
    }),
  )
}

async function ask(url: string): Promise<Pick<Probe, 'status' | 'problem'>> {
  try {
    const headers = { authorization: `Bearer ${adminToken}` }
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(timeoutMs) })
    const text = await response.text()
    return response.ok ? { status: response.status } : { status: response.status, problem: text }
  } catch (error) {
    return { problem: String((error as Error).cause ?? error) }
  }
}
