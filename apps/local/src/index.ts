export {
  type DrainOptions,
  startTestApp,
  type TestApp,
  type TestAppOptions,
} from './testing/test-app.ts'
export type { TestJob } from './testing/test-job.ts'
