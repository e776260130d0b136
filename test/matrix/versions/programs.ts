import { join } from 'node:path'
import {
  findProgram,
  isOnPath,
  LocalError,
  type Program,
  postgresProgram,
  redisProgram,
  run,
} from '@inturn/servers'

/** Exact releases, so that a run can be repeated. Give `redis` or `valkey`. */
export type Versions = Partial<Record<keyof typeof programs | 'node', string>>

const programs = {
  postgres: postgresProgram,
  redis: { ...redisProgram, title: 'Redis' },
  valkey: {
    ...redisProgram,
    id: 'valkey',
    title: 'Valkey',
    packages: { ...redisProgram.packages, conda: 'valkey-server' },
  },
} satisfies Record<string, Program>

/** Gives the Node to run, and the variables that lead the tests to the stores' programs. */
export async function installVersions({ node, postgres, redis, valkey }: Versions = {}) {
  const env: NodeJS.ProcessEnv = {}
  if (postgres) env.INTURN_POSTGRES_BIN = await install(programs.postgres, postgres)
  if (redis) env.INTURN_REDIS_BIN = await install(programs.redis, redis)
  if (valkey) env.INTURN_REDIS_BIN = await install(programs.valkey, valkey)
  return { node: node ? await installNode(node) : process.execPath, env }
}

/** From the builds behind the npm package `node`, which has every release. conda-forge lacks the lowest that works. */
async function installNode(version: string): Promise<string> {
  const prefix = join(import.meta.dirname, `../../../node_modules/.cache/node-${version}`)
  const system = `${process.platform}-${process.arch}`
  const name = system === 'darwin-arm64' ? `node-bin-${system}` : `node-${system}`
  await run('npm', ['install', '--prefix', prefix, '--no-audit', '--no-fund', `${name}@${version}`])
  return join(prefix, 'node_modules', name, 'bin/node')
}

async function install(program: Program, version: string): Promise<string> {
  if (!isOnPath('micromamba')) {
    throw new LocalError('This setup takes its programs from conda-forge. Put micromamba on PATH.')
  }
  const release = {
    ...program,
    // Each release gets its own cache folder.
    id: `${program.id}-${version}`,
    title: `${program.title} ${version}`,
    packages: { ...program.packages, conda: `${program.packages.conda}==${version}` },
  }
  return (await findProgram(release, { sources: ['conda'] })).path
}
