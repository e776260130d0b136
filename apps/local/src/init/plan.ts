import { existsSync, lstatSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { LocalError } from '@inturn/servers'
import { jsonFile, type Manifest, readManifest } from './json-file.ts'
import { starterPackages } from './packages.ts'
import { ownSource, type Source } from './source.ts'
import { type StarterShape, starterFiles } from './starter.ts'

export interface Plan {
  /** The files to write, by their path from the project's root. None of them exists yet. */
  files: Record<string, string | Buffer>
  /** Undefined if this copy of inturn cannot tell where it was installed from. */
  source: Source | undefined
  /** Undefined if the project had no package.json. */
  manifest: Manifest | undefined
  /** The app module's path. */
  app: string
  /** Undefined if the project already has an app. */
  starter: StarterShape | undefined
}

/**
 * Where the starter goes if the root has conflicting files. A folder named `inturn` would shadow
 * the package in a project whose tsconfig sets `baseUrl`.
 */
const fallbackFolder = 'inturn-app/'

const withExtensions = (name: string): string[] =>
  ['ts', 'mts', 'js', 'mjs'].map((extension) => `${name}.${extension}`)

/** Existing files with these names would be mistaken for the starter's, or be shadowed by them. */
const conflictingNames = [
  ...['app', 'app.test', 'tables', 'drizzle.config'].flatMap(withExtensions),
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

/** Works out which files the project needs, without writing any. */
export function planInit(root: string): Plan {
  const manifest = readManifest(join(root, 'package.json'))
  const found = findApp(root)
  const starter = found ? undefined : chooseStarterShape(root, manifest)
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
  return ['app', 'src/app', `${fallbackFolder}app`].flatMap(withExtensions).find((name) => {
    const path = join(root, name)
    return (
      existsSync(path) &&
      statSync(path).isFile() &&
      /\bdefineApp\b/.test(readFileSync(path, 'utf8'))
    )
  })
}

/**
 * The starter's files import each other, so they all go in a folder where none of them conflicts.
 */
function chooseStarterShape(root: string, manifest: Manifest | undefined): StarterShape {
  const folder = ['', fallbackFolder].find(
    (folder) => !conflictingNames.some((name) => isTaken(join(root, folder, name))),
  )
  if (folder === undefined) {
    throw new LocalError(
      `The starter's file names are taken, both in ${root} and in its ${fallbackFolder}. Choose another folder: \`inturn init <folder>\`.`,
    )
  }
  return {
    folder,
    extension: !manifest || manifest.isModule ? 'ts' : 'mts',
    // A project's vitest would find the test, and fail if it were written for another runner.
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

/** A dangling symlink counts as taken, because a write would follow it. */
function isTaken(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined
}
