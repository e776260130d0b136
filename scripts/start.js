import { build } from './tasks.js'

const hint = [
  'curl -s {url}/mutations/withdraw',
  "-H 'content-type: application/json'",
  "-H 'prefer: wait=5'",
  `-d '{"accountId":"alice","cents":100}'`,
].join(' ')

// npm cannot pass on a kill -9, which would leave the system running with nobody to stop it.
const npm = process.ppid
const watch = setInterval(() => {
  if (process.ppid === npm) return
  clearInterval(watch)
  process.kill(process.pid, 'SIGTERM')
}, 200).unref()

build()

// The bank's top-ups charge this. It ends with this process.
const { tsImport } = await import('tsx/esm/api')
const payments = await tsImport('../examples/bank/payments/server.ts', import.meta.url)
process.env.PAYMENTS_URL ||= (await payments.startPaymentServer()).url

const { runCli } = await import('../dist/cli/cli.js')
await runCli(['dev', 'examples/app.ts', '--hint', hint])
