import { runTasks } from './tasks.js'

runTasks(['build', '--output-logs=errors-only'])

const { register } = await import('tsx/esm/api')
register()
await import('../bench/race/main.ts')
