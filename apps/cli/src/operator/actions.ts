import type { ActionQuery, ActionView } from '@inturn/core'
import type { Action } from './session.ts'
import { counted, moreRemark, table } from './text.ts'

export const listActions: Action = async (session, _, { name, target, limit, cursor }) => {
  const operator = await session.operator()
  const page = await operator.actions.list({ name, target, limit, cursor } as ActionQuery)
  const { actions, next } = page
  return {
    value: page,
    text: () => (actions.length > 0 ? actionTable(actions) : ''),
    remark: actions.length > 0 ? moreRemark(next) : 'No action matches.',
  }
}

function actionTable(actions: ActionView[]): string {
  const rows = actions.map(({ at, name, via, user, target, detail: { count } }) => [
    at.replace(/\.\d+/, ''),
    name,
    via,
    user,
    [target, count !== undefined && counted(count, 'job')].filter(Boolean).join(', ') || null,
  ])
  return table([['WHEN', 'ACTION', 'THROUGH', 'BY', 'ON'], ...rows])
}
