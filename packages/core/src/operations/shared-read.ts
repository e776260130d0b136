/**
 * Lets overlapping calls share one read, so that many open pages cost no more than one. A result is
 * also reused for as long as `reuseMsOf` says, which should be zero if the read was cheap.
 */
export function sharedRead<Result>(
  read: () => Promise<Result>,
  reuseMsOf: (result: Result) => number = () => 0,
): () => Promise<Result> {
  let shared: Promise<Result> | undefined
  let expiresAt = 0
  return () => {
    if (shared && performance.now() < expiresAt) return shared
    expiresAt = Number.POSITIVE_INFINITY
    shared = read()
    shared.then(
      (result) => {
        expiresAt = performance.now() + reuseMsOf(result)
      },
      () => {
        expiresAt = 0
      },
    )
    return shared
  }
}
