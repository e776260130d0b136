import { checkout } from '@inturn/test-support/command'
import { startProxy } from '@inturn/test-support/proxy'
import { shareSystem } from '@inturn/test-support/system'
import { build } from 'esbuild'
import { expect, onTestFinished, test } from 'vitest'
import type { client } from '../apps/notes/page.ts'
import { shareBrowser } from '../browser/visitors.ts'

declare const notes: { client: typeof client }

const system = shareSystem({ app: 'test/apps/notes/app.ts', apis: 1, workers: 1 })
const visit = shareBrowser()

test('in Chromium, the bundled client calls, and watches across a cut', async () => {
  const proxy = await startProxy(Number(new URL(system.apis[0].url).port))
  onTestFinished(proxy.close)
  const { outputFiles } = await build({
    absWorkingDir: checkout,
    entryPoints: ['test/apps/notes/page.ts'],
    globalName: 'notes',
    bundle: true,
    write: false,
  })
  const page = await visit(`http://127.0.0.1:${proxy.port}/healthz`)
  await page.addScriptTag({ content: outputFiles[0].text })
  await page.exposeFunction('cut', proxy.cut)

  const seen = await page.evaluate(async () => {
    const note = (text: string) => notes.client.call('note', { key: '방/7', texts: [text] })
    const jobs = [await note('김'), await note('')]
    const events = []
    for await (const event of notes.client.watch('방/7', { after: 0 })) {
      if (events.push(event) === 2) break
      await Reflect.get(globalThis, 'cut')()
      await note('later')
    }
    return { jobs, events }
  })
  expect(seen.jobs).toMatchObject([{ result: { by: 'ann' } }, { error: { code: 'empty' } }])
  expect(seen.events).toEqual([
    { id: 1, type: 'noted', data: '김' },
    { id: 2, type: 'noted', data: 'later' },
  ])
})
