import { existsSync, lstatSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { LocalError } from '@inturn/servers'
import { jsonFile, type Manifest, readManifest } from './json-file.ts'
import { starterPackages } from './packages.ts'
import { ownSource, type Source } from './source.ts'
import { type StarterShape, starterFiles } from './starter.ts'

export interface Plan {
  /** By path from the project's root. None of them exists yet. */
  files: Record<string, string | Buffer>
  /** Nothing if this copy of inturn cannot tell where it came from. */
  source: Source | undefined
  /** Nothing if the project had no package.json. */
  manifest: Manifest | undefined
  /** The app module's path. */
  app: string
  /** Nothing if the project has an app of its own. */
  starter: StarterShape | undefined
}

/** Not `inturn`, which would shadow the package under a tsconfig's `baseUrl`. */
const sideFolder = 'inturn-app/'

const spellings = (name: string): string[] =>
  ['ts', 'mts', 'js', 'mjs'].map((extension) => `${name}.${extension}`)

/** What would be mistaken for a file of the starter's, or be hidden by one. */
const rivals = [
  ...['app', 'app.test', 'tables', 'drizzle.config'].flatMap(spellings),
  'drizzle.config.json',
  'drizzle',
]

const tsconfig = {
  compilerOptions: {
    target: 'ES2022',
    lib: ['ES2023', 'ESNext.Disposable'],
    module: 'NodeNext',
    types: ['node'],
    strict: true,
    skipLibCheck: true,
    noEmit: true,
  },
}

/** Works out what a project lacks. Writes nothing. */
export function planInit(root: string): Plan {
  const manifest = readManifest(join(root, 'package.json'))
  const found = findApp(root)
  const starter = found ? undefined : shapeStarter(root, manifest)
  const app = found ?? `${starter?.folder}app.${starter?.extension}`
  const source = ownSource(root)
  const files = Object.entries({
    'package.json': newManifest(source, app, starter),
    'tsconfig.json': jsonFile(tsconfig),
    '.gitignore': 'node_modules\n.env\n',
    ...(source?.npmSetting && { '.npmrc': `${source.npmSetting}\n` }),
    ...(!manifest?.packages.inturn && source?.files),
    ...(starter && inFolder(starter.folder, starterFiles(starter))),
  }).filter(([path]) => !isTaken(join(root, path)))
  return { files: Object.fromEntries(files), manifest, source, app, starter }
}

function inFolder(folder: string, files: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(files).map(([path, text]) => [folder + path, text]))
}

function findApp(root: string): string | undefined {
  return ['app', 'src/app', `${sideFolder}app`].flatMap(spellings).find((name) => {
    const path = join(root, name)
    return (
      existsSync(path) &&
      statSync(path).isFile() &&
      /\bdefineApp\b/.test(readFileSync(path, 'utf8'))
    )
  })
}

/** The starter's files need each other, so they go where all of their names are free. */
function shapeStarter(root: string, manifest: Manifest | undefined): StarterShape {
  const folder = ['', sideFolder].find(
    (folder) => !rivals.some((name) => isTaken(join(root, folder, name))),
  )
  if (folder === undefined) {
    throw new LocalError(
      `The starter's file names are taken, both in ${root} and in its ${sideFolder}. Give another folder: \`inturn init <folder>\`.`,
    )
  }
  return {
    folder,
    extension: !manifest || manifest.isModule ? 'ts' : 'mts',
    // vitest would pick the test up, and fail one that is written for another runner.
    runner: manifest?.packages.vitest ? 'vitest' : 'node:test',
  }
}

function newManifest(
  source: Source | undefined,
  app: string,
  starter: StarterShape | undefined,
): string {
  const { dependencies, devDependencies } = starterPackages()
  return jsonFile({
    private: true,
    type: 'module',
    scripts: {
      dev: `inturn dev ${app}`,
      ...(starter && starterScripts(starter)),
      typecheck: 'tsc',
    },
    dependencies: { ...dependencies, inturn: source?.spec },
    devDependencies,
  })
}

export function starterScripts({ folder, extension, runner }: StarterShape): {
  test: string
  generate: string
} {
  return {
    test: `${runner === 'vitest' ? 'vitest run' : 'tsx --test'} ${folder}*.test.${extension}`,
    generate: `drizzle-kit generate${folder && ` --config ${folder}drizzle.config.ts`}`,
  }
}

/** A link to nowhere counts, since writing would follow it. */
function isTaken(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined
}
