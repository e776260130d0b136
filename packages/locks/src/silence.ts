import type { Redis } from 'ioredis'

export const silentSocketMs = 3_000
const checkEveryMs = 250

/**
 * Drops a connection that owes an answer and has gone silent. ioredis's `socketTimeout` costs a timer
 * and a listener for each command, and takes a blocked event loop for silence.
 */
export function limitSilence(node: Redis): void {
  if (node.options.socketTimeout !== undefined) return
  node.on('connect', () => watch(node))
  if (node.status === 'connect' || node.status === 'ready') watch(node)
}

function watch(node: Redis): void {
  const { stream } = node
  let bytesRead = stream.bytesRead
  let silentMs = 0
  const timer = setInterval(() => {
    const isSilent = node.commandQueue.length > 0 && stream.bytesRead === bytesRead
    silentMs = isSilent ? silentMs + checkEveryMs : 0
    bytesRead = stream.bytesRead
    if (silentMs >= silentSocketMs) stream.destroy(new Error(`Socket timeout of ${silentMs} ms`))
  }, checkEveryMs).unref()
  stream.once('close', () => clearInterval(timer))
}
