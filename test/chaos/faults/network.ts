import { setTimeout as sleep } from 'node:timers/promises'
import { type Fault, missed, type Strike } from './fault.ts'

type StoreName = 'postgres' | 'redis'

const dropWithinMs = 2_500

const linkFaults = (store: StoreName): Record<string, Fault> => ({
  [`${store}-link-cut`]: {
    target: 'process',
    async strike({ victim, heads: staysCut, hold }) {
      for (const link of victim.links[store]) {
        link.refuse(staysCut)
        link.cut()
      }
      if (staysCut) await hold()
      for (const link of victim.links[store]) link.refuse(false)
    },
  },

  [`${store}-link-stalled`]: {
    target: 'process',
    async strike({ victim, hold }) {
      for (const link of victim.links[store]) link.stall(true)
      await hold()
      for (const link of victim.links[store]) link.stall(false)
    },
  },
})

/** The request takes effect, and its sender cannot know. */
function dropReply(store: StoreName, request: RegExp) {
  return ({ victim }: Strike) =>
    Promise.race([
      ...victim.links[store].map((link) => link.dropReplyTo(request)),
      sleep(dropWithinMs, missed, { ref: false }),
    ])
}

// The text of a prepared statement is sent only once, so these match parameters.
export const networkFaults: Record<string, Fault> = {
  ...linkFaults('postgres'),
  ...linkFaults('redis'),
  'insert-reply-dropped': { target: 'api', strike: dropReply('postgres', /queryMs/) },
  'commit-reply-dropped': { target: 'worker', strike: dropReply('postgres', /outcomeJson/) },
  'redis-reply-dropped': { target: 'process', strike: dropReply('redis', /evalsha/i) },
}
