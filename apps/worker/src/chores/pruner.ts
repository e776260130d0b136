import type { Chore } from './chore.ts'

export const prune: Chore = async () => {}
