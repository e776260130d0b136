import type { Role } from '../rig/member.ts'
import { type Fault, missed } from './fault.ts'

const signals = (target: Role): Record<string, Fault> => ({
  [`${target}-sigkill`]: { target, strike: ({ victim }) => victim.end('SIGKILL') },

  [`${target}-sigterm`]: {
    target,
    async strike({ victim }) {
      const exit = await victim.end('SIGTERM')
      if (exit?.code === 0) return
      throw new Error(`${victim.name} did not stop cleanly: ${JSON.stringify(exit)}.`)
    },
  },

  [`${target}-sigstop`]: {
    target,
    async strike({ victim, hold }) {
      victim.signal('SIGSTOP')
      await hold()
      victim.signal('SIGCONT')
    },
  },
})

export const processFaults: Record<string, Fault> = {
  ...signals('worker'),
  ...signals('api'),

  'event-loop-blocked': {
    target: 'worker',
    strike: ({ victim, durationMs }) => victim.order({ do: 'blockEventLoop', ms: durationMs }),
  },

  'date-skewed': {
    target: 'worker',
    async strike({ victim, durationMs, heads, hold }) {
      // From five minutes to most of an hour, either way.
      const skewMs = durationMs * (heads ? 1_000 : -1_000)
      const shownMs = (await victim.order({ do: 'skewDate', ms: skewMs })) - Date.now()
      await hold()
      await victim.order({ do: 'skewDate', ms: 0 })
      if (shownMs / skewMs < 0.5) return missed
    },
  },
}
