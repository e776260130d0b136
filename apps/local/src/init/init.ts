import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { dirname, join, relative, resolve } from 'node:path'
import { printable } from '@inturn/common'
import { LocalError } from '@inturn/servers'
import { starterPackages } from './packages.ts'
import { type Plan, planInit, starterScripts } from './plan.ts'

const firstRequest = [
  'curl localhost:3000/mutations/deposit',
  "-H 'content-type: application/json' -H 'prefer: wait=5'",
  `-d '{"walletId":"ada","cents":100}'`,
].join(' ')

/**
 * Runs `inturn init`: writes the files of a small app that the project does not have yet, and
 * prints the next steps. It never changes an existing file.
 */
export async function runInit(folder = '.'): Promise<void> {
  const root = resolve(folder)
  await mkdir(root, { recursive: true }).catch((error: Error) => {
    throw new LocalError(
      `Cannot use ${root} as a folder (${error.message}). Choose another folder.`,
    )
  })
  const plan = planInit(root)
  for (const [path, text] of Object.entries(plan.files)) {
    await mkdir(dirname(join(root, path)), { recursive: true })
    await writeFile(join(root, path), text, { flag: 'wx' })
    console.log(`Wrote ${printable(path)}`)
  }
  if (!plan.starter) console.log(`${plan.app} is an inturn app already, and stays as it is.`)

  const there = relative('.', root)
  const steps = [
    ...(there && [`cd ${quoted(there)}`]),
    ...(await npmSettings(root, plan)),
    ...installCommands(plan),
    ...runCommands(plan),
  ]
  console.log(['', 'Next:', ...steps.map((step) => `  ${printable(step)}`)].join('\n'))
  if (plan.starter) {
    const generate = plan.manifest
      ? `npx ${starterScripts(plan.starter).generate}`
      : 'npm run generate'
    console.log(`\nWhile it runs:\n  ${firstRequest}\n\nAfter changing a table:\n  ${generate}`)
  }
}

/** Returns the command that adds the npm setting, if an existing `.npmrc` does not have it. */
async function npmSettings(root: string, { source }: Plan): Promise<string[]> {
  if (!source?.npmSetting) return []
  const [name] = source.npmSetting.split('=')
  const text = await readFile(join(root, '.npmrc'), 'utf8').catch(() => '')
  const isSet = RegExp(`^\\s*${name}\\s*=`, 'm').test(text)
  return isSet ? [] : [`printf '\\n${source.npmSetting}\\n' >> .npmrc`]
}

function installCommands({ manifest, source, starter }: Plan): string[] {
  const inturn = `npm install ${source ? quoted(source.spec) : "<inturn's tarball or git URL>"}`
  if (!manifest) return [source ? 'npm install' : inturn]

  const install = (command: string, wanted: Record<string, string>): string[] => {
    const missing = Object.entries(wanted)
      .filter(([name]) => starter && !(name in manifest.packages))
      .map(([name, version]) => quoted(`${name}@${version}`))
    return missing.length > 0 ? [[command, ...missing].join(' ')] : []
  }
  const { dependencies, devDependencies } = starterPackages()
  return [
    ...install('npm install', dependencies),
    ...install('npm install --save-dev', devDependencies),
    ...(manifest.packages.inturn ? [] : [inturn]),
  ]
}

function runCommands({ manifest, starter, app }: Plan): string[] {
  const test = starter && (manifest ? `npx ${starterScripts(starter).test}` : 'npm test')
  return [...(test ? [test] : []), manifest ? `npx inturn dev ${app}` : 'npm run dev']
}

function quoted(word: string): string {
  return /^[\w@:+./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`
}
