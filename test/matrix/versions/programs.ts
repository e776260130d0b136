import {
  findProgram,
  isOnPath,
  LocalError,
  type Program,
  postgresProgram,
  redisProgram,
} from '@inturn/servers'

/** Exact releases, so that a run can be repeated. Give `redis` or `valkey`. */
export type Versions = Partial<Record<keyof typeof programs, string>>

const programs = {
  node: {
    id: 'node',
    title: 'Node',
    commands: ['node'],
    minVersion: '20.19',
    packages: {
      debian: { patterns: [], install: 'nodejs' },
      conda: 'nodejs',
      brew: 'node',
      dnf: 'nodejs',
      apk: 'nodejs',
      pacman: 'nodejs',
    },
  },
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
  return { node: node ? await install(programs.node, node) : process.execPath, env }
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
