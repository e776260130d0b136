export { joinedDriver, joinJobs, outsideJob } from './join-jobs.ts'
export { joinPrisma } from './prisma.ts'
