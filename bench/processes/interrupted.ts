/** A signal as a rejection, so that the stores are stopped and their folders deleted. */
export const interrupted = new Promise<never>((_, reject) => {
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => reject(new Error(signal)))
})
interrupted.catch(() => {})
