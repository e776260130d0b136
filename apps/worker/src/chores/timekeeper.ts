import type { Chore } from './chore.ts'

export const keepTime: Chore = async () => {}
