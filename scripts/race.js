import { build } from './tasks.js'

build()

const { register } = await import('tsx/esm/api')
register()
await import('../bench/race/main.ts')
