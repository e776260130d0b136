import { hidePasswords } from '@inturn/core'

/**
 * Returns the only function that can still write to stdout. All other output, such as the app
 * module's, is redirected to stderr. A closed pipe is not treated as an error.
 */
export function reserveStdout(): (text: string) => Promise<void> {
  const { stdout, stderr } = process
  const write = stdout.write.bind(stdout)
  stdout.write = stderr.write.bind(stderr)
  for (const stream of [stdout, stderr]) stream.on('error', () => {})
  return (text) =>
    new Promise((resolve, reject) => {
      write(text && `${text}\n`, (error?: NodeJS.ErrnoException | null) =>
        error && error.code !== 'EPIPE' ? reject(error) : resolve(),
      )
    })
}

const errorTexts = ['failure', 'lastError', 'message', 'stack', 'problem']
const usersData = ['input', 'result', 'error', 'caller']

/** Hides passwords in error texts, because a handler's error may quote a URL with credentials. */
export function withoutPasswords(value: unknown, name = ''): unknown {
  if (typeof value === 'string') return errorTexts.includes(name) ? hidePasswords(value) : value
  if (typeof value !== 'object' || value === null || usersData.includes(name)) return value
  if (Array.isArray(value)) return value.map((item) => withoutPasswords(item))
  const members = Object.entries(value).map(([name, item]) => [name, withoutPasswords(item, name)])
  return Object.fromEntries(members)
}
