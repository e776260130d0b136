// Joins the workspaces' builds into dist/, which is the one package that users install.
//
// A workspace imports another as `@inturn/name`, which is not published, so those imports become
// relative paths here. npm's `bundleDependencies` would avoid that, but Yarn looks for bundled
// packages in the registry, and npm fails to install a library that a bundled package shares.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, posix } from 'node:path'
import { root } from './install.js'

const output = join(root, 'dist')
const workspaceImport = /(?<=from |import |import\(|resolve\()(['"])@inturn\/(\w+)(?:\/(\w+))?\1/g

rmSync(output, { recursive: true, force: true })
for (const parent of ['packages', 'apps']) {
  for (const name of readdirSync(join(root, parent))) copyBuild(join(root, parent, name), name)
}

function copyBuild(workspace, name) {
  if (!existsSync(join(workspace, 'package.json'))) return
  // The list comes from the source, because a build keeps the output of files that were deleted.
  const modules = readdirSync(join(workspace, 'src'), { recursive: true })
    .filter((file) => /(?<!\.test|\.test-d|\.fixture)\.ts$/.test(file))
    .map((file) => file.replaceAll('\\', '/').replace(/\.ts$/, ''))
  for (const file of modules.flatMap((module) => [`${module}.js`, `${module}.d.ts`])) {
    const toOutput = posix.relative(posix.dirname(`/${name}/${file}`), '/')
    const text = readFileSync(join(workspace, 'dist', file), 'utf8').replace(
      workspaceImport,
      (_match, _quote, sibling, entry = 'internal') => `'${toOutput}/${sibling}/${entry}.js'`,
    )
    const target = join(output, name, file)
    mkdirSync(dirname(target), { recursive: true })
    writeFileSync(target, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 })
  }
}
