import type { Program } from '@inturn/servers'
import { findProgram, run } from '@inturn/servers'
import { checkout } from '@inturn/test-support/command'

const promtoolProgram: Program = {
  id: 'promtool',
  title: "Prometheus's promtool",
  commands: ['promtool'],
  minVersion: '2.31',
  packages: {
    // Debian 13 gives it a package of its own, which sorts last and so is chosen.
    debian: { patterns: ['prom(etheus|tool)'], install: 'prometheus' },
    conda: 'prometheus',
    brew: 'prometheus',
    dnf: 'golang-github-prometheus',
    apk: 'prometheus',
    pacman: 'prometheus',
  },
}

/** Runs promtool in the checkout, and rejects with its complaints. It is installed the first time. */
export async function promtool(args: string[], input = ''): Promise<string> {
  const { path, env } = await findProgram(promtoolProgram)
  const running = run(path, args, { cwd: checkout, env: { ...process.env, ...env } })
  running.child.stdin?.end(input)
  return (await running).stdout
}
