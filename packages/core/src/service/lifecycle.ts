import type { Logger } from 'pino'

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

export function announceReady(logger: Logger, message: string, url: string | undefined): void {
  logger.info({ url }, message)
  // The callback takes the error of a parent that has just gone; `stopRequested` deals with that.
  if (process.connected) process.send?.({ url } satisfies ReadyMessage, () => {})
}

/** Waits for `closing`, but ends the process if that takes longer than `deadlineMs`. */
export async function finishWithin(
  deadlineMs: number,
  closing: Promise<unknown>,
  logger: Logger,
): Promise<void> {
  const deadline = setTimeout(() => {
    logger.error({ deadlineMs }, 'did not stop in time')
    process.exit(1)
  }, deadlineMs)
  await closing
  clearTimeout(deadline)
  logger.info('stopped')
}

export function httpUrl(host: string, port: number): string {
  return `http://${host.includes(':') ? `[${host}]` : host}:${port}`
}
