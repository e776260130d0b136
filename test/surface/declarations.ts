import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { checkout } from '@inturn/test-support/command'
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor'
import manifest from '../../package.json' with { type: 'json' }

export const entryPoints: string[] = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => join(manifest.name, path))

/** Every built declaration that a user can reach, once. Each entry point is a namespace. */
export async function rollUpDeclarations(): Promise<string> {
  // Within the checkout, where the package's own name resolves.
  const entry = join(checkout, '.turbo/surface/entry-points.d.ts')
  const rolledUp = join(dirname(entry), 'rolled-up.d.ts')
  const lines = entryPoints.map((name) => `export * as ${name.replace('/', '_')} from '${name}'`)
  await mkdir(dirname(entry), { recursive: true })
  await writeFile(entry, lines.join('\n'))

  const compilerOptions = {
    module: 'NodeNext',
    target: 'ES2022',
    types: ['node'],
    skipLibCheck: true,
  }
  const config = ExtractorConfig.prepare({
    configObject: {
      projectFolder: checkout,
      mainEntryPointFilePath: entry,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [entry] } },
      dtsRollup: { enabled: true, untrimmedFilePath: rolledUp },
    },
    configObjectFullPath: undefined,
    packageJsonFullPath: join(checkout, 'package.json'),
  })
  const messageCallback = (message: { handled: boolean }) => {
    message.handled = true
  }
  Extractor.invoke(config, { messageCallback })
  return await readFile(rolledUp, 'utf8')
}
