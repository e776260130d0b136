import { beforeAll, expect, test } from 'vitest'
import { promtool } from './promtool.ts'

beforeAll(() => promtool(['--version']), 600_000)

test('the alert rules are well formed', async () => {
  expect(await promtool(['check', 'rules', 'deploy/alerts.yml'])).toMatch(/SUCCESS: \d+ rules/)
})

test('each alert fires when it should, and none for a blip', async () => {
  expect(await promtool(['test', 'rules', 'test/deploy/alert-cases.yml'])).toContain('SUCCESS')
})
