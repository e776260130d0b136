import postgres from 'postgres'
import { expect, inject, onTestFinished, test } from 'vitest'
import { endsTransaction } from './refused-statements.ts'

test.each([
  '; COMMIT',
  '/** */ commit',
  '/* a /* b */ c */ end',
  '/*/ commit */ select 1',
  '-- why\rabort',
  '-- end of the month\nselect 1',
  `${'-'.repeat(120)}\nselect 1`,
  'rollback work',
  'rollback -- to s',
  'rollback /* only */ to s',
  'rollback transaction to savepoint s',
  "select 'commit'",
])('%j ends a transaction if and only if it does so in Postgres', async (statement) => {
  const sql = postgres(inject('postgresUrl'), { max: 1 })
  onTestFinished(() => sql.end({ timeout: 0 }))
  await sql`begin; select pg_current_xact_id(); savepoint s`.simple()
  await sql.unsafe(statement, [], { simple: false })
  const [{ ended }] = await sql`select pg_current_xact_id_if_assigned() is null as ended`
  expect(endsTransaction(statement)).toBe(ended)
})

test('to prepare a transaction ends it, and to prepare a statement does not', () => {
  expect(endsTransaction("prepare /* it */ transaction 'x'")).toBe(true)
  expect(endsTransaction('prepare transactions as select 1')).toBe(false)
})
