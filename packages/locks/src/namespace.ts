/** The start of every Redis key of a namespace. The braces keep them all in one Cluster slot. */
export function redisPrefix(namespace = 'inturn'): string {
  if (typeof namespace !== 'string' || !/^[\w.:-]{1,128}$/.test(namespace)) {
    throw new TypeError(
      `The namespace must be 1 to 128 letters, digits or any of "_.:-", not ${JSON.stringify(namespace)}.`,
    )
  }
  return `{${namespace}}`
}
