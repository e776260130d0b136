export type { KeyEvent } from './event.ts'
