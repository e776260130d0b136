import type { Member, Role } from '../rig/member.ts'
import type { Rig } from '../rig/rig.ts'

export interface Strike {
  rig: Rig
  /** The process to strike, if the target is a role. */
  victim: Member
  /** On either side of the lease time, so that some leases outlast the fault and some do not. */
  durationMs: number
  /** Decides between a fault's variants. */
  heads: boolean
  /** Waits out `durationMs`. */
  hold(): Promise<void>
}

export interface Fault {
  /** Faults that are mixed never share a store or a process. */
  target: Role | 'process' | 'redis' | 'postgres'
  /** Causes the fault and then lifts it. Gives `missed` if it found nothing to hit. */
  strike(strike: Strike): Promise<unknown>
}

export const missed = Symbol('missed')
