import { type MutationView, maxCountPerMutation } from '@inturn/core'
import type { Action } from './session.ts'
import { ageOf, table } from './text.ts'

export const listMutations: Action = async (session) => {
  const mutations = await (await session.operator()).mutations.list()
  return {
    value: { mutations },
    text: () => mutationTable(mutations),
    remark: mutations.length > 0 ? undefined : 'No mutation is known.',
  }
}

function onMutation(act: 'pause' | 'resume'): Action {
  return async (session, [name]) => {
    const { mutations } = await session.operator()
    const value = await mutations[act](name as string, session.actor)
    return { value, text: () => mutationTable([value]) }
  }
}

export const pauseMutation: Action = onMutation('pause')
export const resumeMutation: Action = onMutation('resume')

function mutationTable(mutations: MutationView[]): string {
  if (!mutations[0]) return ''
  const statuses = Object.keys(mutations[0].counts).map((status) => status.toUpperCase())
  const rows = mutations.map(({ name, pausedAt, workers, counts }) => [
    name,
    pausedAt && ageOf(pausedAt),
    workers,
    ...Object.values(counts).map((count) => (count === maxCountPerMutation ? `${count}+` : count)),
  ])
  return table([['MUTATION', 'PAUSED', 'WORKERS', ...statuses], ...rows])
}
