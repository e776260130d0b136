/** What a service sends to a parent that forked it, once it works. */
export interface ReadyMessage {
  url: string | undefined
}

/**
 * Resolves at the first request to stop: a signal, or the end of a parent that forked this process.
 * Later signals change nothing, since one Ctrl-C often arrives twice: from the terminal and from npm.
 */
export function stopRequested(signals: NodeJS.Signals[] = ['SIGINT', 'SIGTERM']): Promise<string> {
  return new Promise((resolve) => {
    for (const signal of signals) process.on(signal, resolve)
    if (process.connected === false) resolve('orphaned')
    process.once('disconnect', () => resolve('orphaned'))
  })
}

export function httpUrl(host: string, port: number): string {
  return `http://${host.includes(':') ? `[${host}]` : host}:${port}`
}
