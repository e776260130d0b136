import { didYouMean } from './did-you-mean.ts'

/** Were a misspelt option ignored, the call would do otherwise than its maker meant. */
export function refuseStrangers(call: string, options: object, known: readonly string[]): void {
  for (const name in options) {
    if (known.includes(name)) continue
    throw new TypeError(
      `${call} has no option "${name}".${didYouMean(name, known)} It takes ${known.join(', ')}.`,
    )
  }
}

/** A whole snapshot will do for the options, so its `state` is no stranger. */
export function checkWatchOptions(given: object): void {
  const { state: _, ...options } = given as { state?: unknown }
  refuseStrangers('A watch', options, ['after', 'signal'])
}
