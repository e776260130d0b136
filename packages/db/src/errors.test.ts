import postgres from 'postgres'
import { expect, test } from 'vitest'
import { isUnreachable } from './errors.ts'

test.each([
  ['ECONNRESET', true],
  ['ENOTFOUND', true],
  ['EAI_AGAIN', true],
  ['CONNECTION_CLOSED', true],
  ['ERR_JWT_EXPIRED', false],
  ['ERR_INVALID_ARG_TYPE', false],
  ['EXPIRED', false],
])('an error with the code %s means a lost server: %s', (code, expected) => {
  expect(isUnreachable(Object.assign(new Error('no'), { code }))).toBe(expected)
})

test.each([
  Object.assign(new Error('no TLS'), { code: 'SSL_NOT_SUPPORTED' }),
  Object.assign(new Error('no binding'), { code: 'CHANNEL_BINDING_REQUIRED' }),
  new postgres.PostgresError({ message: 'takes no connections', code: '55000', severity: 'FATAL' }),
])('a failure to connect counts as unreachable: $message', (error) => {
  expect(isUnreachable(error)).toBe(true)
})
