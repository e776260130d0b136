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
