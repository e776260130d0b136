// Copied beside a bundle, which it runs with the code that V8 compiled for an earlier process.
const { existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs')
const { createRequire } = require('node:module')
const { join } = require('node:path')
const { Script } = require('node:vm')

const filename = join(__dirname, 'bundle.js')
const cacheFile = join(__dirname, 'bundle.cache')
const cachedData = existsSync(cacheFile) ? readFileSync(cacheFile) : undefined
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData })

if (!cachedData) {
  process.once('exit', () => {
    // Another process may be starting, and must not read half a file.
    const draft = `${cacheFile}.${process.pid}`
    writeFileSync(draft, script.createCachedData())
    renameSync(draft, cacheFile)
  })
}
script.runInThisContext()(createRequire)
