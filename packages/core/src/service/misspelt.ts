import { closestName } from '@inturn/common'

/** Variables that are read elsewhere than in the settings. */
const otherNames = [
  'INTURN_CACHE_DIR',
  'INTURN_POSTGRES_BIN',
  'INTURN_PROGRAM_SOURCES',
  'INTURN_REDIS_BIN',
]
const ofTests = /^INTURN_(TEST_|CHROMIUM_BIN$|PROMTOOL_BIN$)/

/** Each `INTURN_` variable that is nearly a known one, with the name that was likely meant. */
export function findMisspelt(
  env: NodeJS.ProcessEnv,
  settingNames: readonly string[],
): [given: string, meant: string][] {
  const known = [...settingNames, ...otherNames]
  return Object.keys(env)
    .filter((name) => /^INTURN_\w+$/i.test(name) && !known.includes(name) && !ofTests.test(name))
    .flatMap((name) => {
      const bare = name.slice('INTURN_'.length)
      const meant = known.includes(bare) ? bare : closestName(name, known)
      return meant === undefined || env[meant] ? [] : [[name, meant]]
    })
}
