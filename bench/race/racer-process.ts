import { announce, offer } from '../processes/remote.ts'
import type { Urls } from '../stores/stores.ts'
import { type EntrantName, entrants } from './entrants.ts'
import type { Hooks, Liker } from './likers.ts'

let liker: Liker
let counts = { reads: 0, lockTaken: 0 }
let stallsCommits = false
let resume: (() => void) | undefined

const hooks: Hooks = {
  onRead() {
    counts.reads++
    announce('read')
  },
  onLockTaken() {
    counts.lockTaken++
  },
  async beforeCommit() {
    if (!stallsCommits) return
    announce('stalled')
    await new Promise<void>((resolve) => {
      resume = resolve
    })
  },
}

const methods = {
  async open({ name, urls }: { name: EntrantName; urls: Urls }) {
    liker = await entrants[name](urls, hooks)
  },

  /** Sends them all at once. */
  async like({ postId, times }: { postId: string; times: number }) {
    await Promise.all(Array.from({ length: times }, () => liker.like(postId)))
  },

  stallCommits(isOn: boolean) {
    stallsCommits = isOn
  },

  resume: () => resume?.(),

  /** Since the last call. */
  takeCounts() {
    const taken = counts
    counts = { reads: 0, lockTaken: 0 }
    return taken
  },

  async close() {
    await liker.close()
  },
}

export type RacerMethods = typeof methods

offer(methods)
