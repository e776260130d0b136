// Copied beside the command's bundle, which it runs with the code that V8 compiled for an earlier process.
const { existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs')
const { createRequire } = require('node:module')
const { join } = require('node:path')
const { pathToFileURL } = require('node:url')
const { cachedDataVersionTag } = require('node:v8')
const { Script } = require('node:vm')

/** By then a service has compiled what its jobs need. Most are killed, and never exit. */
const warmAfterMs = 5_000

const filename = join(__dirname, 'bundle.js')
// A cache holds only the functions that have run, and suits only the V8 flags that made it.
const findCache = () => join(__dirname, `${process.argv[2]}-${cachedDataVersionTag()}.cache`)

function saveCache(script) {
  // Asked anew, since the app may have set a flag.
  const cacheFile = findCache()
  if (existsSync(cacheFile)) return
  // Another process may be starting, and must not read half a file.
  const draft = `${cacheFile}.${process.pid}`
  writeFileSync(draft, script.createCachedData())
  renameSync(draft, cacheFile)
}

module.exports = function runCommand(appFolder, loadApp) {
  const cacheFile = findCache()
  const cachedData = existsSync(cacheFile) ? readFileSync(cacheFile) : undefined
  const script = new Script(readFileSync(filename, 'latin1'), { filename, cachedData })
  if (script.cachedDataRejected)
    throw new Error(`V8 turned down ${cacheFile}, so each start would be slow.`)
  if (!cachedData) {
    setTimeout(saveCache, warmAfterMs, script).unref()
    process.once('exit', (code) => code === 0 && saveCache(script))
  }
  const resolveService = (name) =>
    pathToFileURL(join(appFolder, name.replace(/^#(\w+)\/main$/, '$1.cjs'))).href
  script.runInThisContext()({ createRequire, loadApp, resolveService })
}
