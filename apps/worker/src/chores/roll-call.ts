import type { Chore } from './chore.ts'

export const answerRollCall: Chore = async () => {}
