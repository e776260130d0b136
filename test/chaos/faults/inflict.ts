import { setTimeout as sleep } from 'node:timers/promises'
import type { Random } from '../random.ts'
import type { Member } from '../rig/member.ts'
import type { Rig } from '../rig/rig.ts'
import { missed } from './fault.ts'
import { type Blow, createSchedule, faults } from './schedule.ts'

const maxRetries = 3
/** Sentinel may take a 30 s break when it finds that it was starved of time. */
const episodeTimeoutMs = 90_000

export interface Struck extends Blow {
  /** On the clock of the history. */
  beganAt: number
  endedAt: number
  mixed: boolean
  hit: boolean
}

export interface Campaign {
  rig: Rig
  kinds: string[]
  minutes: number
  random: Random
  signal: AbortSignal
  /** Resolves once jobs flow, so that no fault strikes a system that is idle. */
  seeJobsFlow(): Promise<void>
  onStruck(struck: Struck): void
  onHang(error: Error): void
}

/** Strikes until the time is up, and at least until every kind has had its turn. */
export async function inflictFaults(campaign: Campaign): Promise<void> {
  const { rig, kinds, minutes, random } = campaign
  const schedule = createSchedule(kinds, rig.members, random)
  const endAt = performance.now() + minutes * 60_000
  await campaign.seeJobsFlow()
  for (let pass = 0; pass === 0 || performance.now() < endAt; pass++) {
    for (const blows of schedule.nextPass()) {
      if (pass > 0 && performance.now() > endAt) return
      let hit = await playEpisode(blows, campaign)
      for (let retries = 0; !hit && blows.length === 1 && retries < maxRetries; retries++) {
        hit = await playEpisode(schedule.retry(blows[0].kind), campaign)
      }
    }
  }
}

async function playEpisode(blows: Blow[], campaign: Campaign): Promise<boolean> {
  const { rig, signal } = campaign
  const hang = new Error(`No recovery from ${blows.map(({ kind }) => kind).join(' and ')}.`)
  const timer = setTimeout(campaign.onHang, episodeTimeoutMs, hang).unref()

  async function strike(blow: Blow): Promise<boolean> {
    await sleep(blow.delayMs, null, { signal })
    const beganAt = performance.now()
    const victim = rig.members.find(({ name }) => name === blow.victim) as Member
    const hold = () => sleep(blow.durationMs, undefined, { signal })
    const hit = (await faults[blow.kind].strike({ ...blow, rig, victim, hold })) !== missed
    const mixed = blows.length > 1
    campaign.onStruck({ ...blow, beganAt, endedAt: performance.now(), mixed, hit })
    return hit
  }

  try {
    const hits = await Promise.all(blows.map(strike))
    // Not sooner: a process that starts while Postgres is down exits, and rightly.
    await rig.replenish()
    await campaign.seeJobsFlow()
    return hits.every(Boolean)
  } finally {
    clearTimeout(timer)
  }
}
