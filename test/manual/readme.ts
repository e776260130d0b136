import { commandsOf } from './pages.ts'

const [start, test, curl, init, enter, install, dev, ...untested] = commandsOf('README.md')

/** The README's commands. fresh-clone.test.ts and package.test.ts run them, and `test` runs those. */
export const readme = { start, test, curl, init, enter, install, dev, untested }

/** Sends what a curl line would, since a machine with only Node lacks curl. */
export async function sendAsCurl(line: string, port: string) {
  const url = new URL((line.match(/^curl -s (\S+)/)?.[1] ?? '').replace(/^(?!http)/, 'http://'))
  url.port = port
  const response = await fetch(url, {
    method: 'POST',
    headers: Array.from(line.matchAll(/-H '(.*?): (.*?)'/g), ([, name, value]) => [name, value]),
    body: line.match(/-d '(.*)'/)?.[1],
  })
  return await response.json()
}
