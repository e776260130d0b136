import { runTasks } from './tasks.js'

runTasks(process.argv.slice(2))
