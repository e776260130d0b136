import { jobs } from './0001-jobs.ts'
import { jobControl } from './0002-job-control.ts'
import { operations } from './0003-operations.ts'
import { retention } from './0004-retention.ts'
import { lineMarks } from './0005-line-marks.ts'
import { jobTransactions } from './0006-job-transactions.ts'
import { onEnd } from './0007-on-end.ts'
import { schedules } from './0008-schedules.ts'
import { history } from './0009-history.ts'
import { operatorActions } from './0010-operator-actions.ts'
import { failures } from './0011-failures.ts'
import { searchIndexes } from './0012-search-indexes.ts'

/** A migration's position in this list is its version. A released migration never changes. */
export const ownMigrations: readonly string[] = [
  jobs,
  jobControl,
  operations,
  retention,
  lineMarks,
  jobTransactions,
  onEnd,
  schedules,
  history,
  operatorActions,
  failures,
  searchIndexes,
]
