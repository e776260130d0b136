import { DBOS, DBOSClient } from '@dbos-inc/dbos-sdk'
import postgres from 'postgres'
import { type Contender, connectionBudget } from '../contenders/contender.ts'
import { type Job, keyOf } from '../work/job.ts'
import { hearOutcomes, openHandler } from './outcome-channel.ts'

const applicationName = 'bench'
const appVersion = '1'
const queueName = 'jobs'
const workflowName = 'withdraw'
// Most of a job's statements are DBOS's own, so most of the budget is too.
const clientConnections = 6
const systemConnections = 14

let handler: ReturnType<typeof openHandler>

DBOS.registerWorkflow(
  async (job: Job) => {
    const id = DBOS.workflowID as string
    // One step, the least that its docs allow for I/O.
    await DBOS.runStep(() => handler.handle(id, job), { name: 'apply' })
  },
  { name: workflowName },
)

export const contender: Contender = {
  async serve({ database, redis }) {
    handler = openHandler(database, redis, connectionBudget - clientConnections - systemConnections)
    DBOS.setConfig({
      name: applicationName,
      applicationVersion: appVersion,
      systemDatabaseUrl: database,
      systemDatabasePoolSize: systemConnections,
      enableOTLP: false,
      tracingEnabled: false,
      logLevel: 'error',
    })
    await DBOS.launch()
    // A key hands over once a poll, so the default of 1 s would mean one job a second.
    await DBOS.registerQueue(queueName, { partitionConcurrency: 1, minPollingIntervalMs: 1 })
    return {
      async close() {
        await DBOS.shutdown()
        await handler.close()
      },
    }
  },

  async connect({ database, redis }) {
    const client = await DBOSClient.create({
      applicationName,
      systemDatabaseUrl: database,
      systemDatabasePoolSize: clientConnections,
    })
    const outcomes = await hearOutcomes(redis)
    // Connects on first use, which is after the window.
    const sql = postgres(database, { max: 1, connection: { application_name: 'referee' } })
    const target = { queueName, workflowName, appVersion }
    return {
      submit: (job) =>
        outcomes.jobs.submit((workflowID) =>
          client.enqueue({ ...target, workflowID, queuePartitionKey: keyOf(job.account) }, job),
        ),
      async dropWaiting() {
        const rows = await sql<{ id: string }[]>`
          delete from dbos.workflow_status where workflow_uuid in (
            select workflow_uuid from dbos.workflow_status where status = 'ENQUEUED'
            for update skip locked
          ) returning workflow_uuid as id`
        for (const { id } of rows) outcomes.jobs.settle(id, { status: 'dropped' })
      },
      async close() {
        await Promise.all([client.destroy(), outcomes.close(), sql.end()])
      },
    }
  },
}
