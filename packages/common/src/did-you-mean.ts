import leven from 'leven'

/** Text that is longer than this is not a typo, and comparing it would be slow. */
const maxLength = 100

/** Returns the known name that is closest to `given`, if one is close enough to be a typo. */
export function closestName(given: string, known: Iterable<string>): string | undefined {
  if (given.length > maxLength) return undefined
  const typed = given.toLowerCase()
  let closest: string | undefined
  let least = Math.max(2, Math.floor(typed.length / 3)) + 1
  for (const name of known) {
    const distance = leven(typed, name.toLowerCase())
    if (distance < Math.min(least, typed.length)) [closest, least] = [name, distance]
  }
  return closest
}

/** Returns a suggestion to append to a message, with a leading space, or an empty string. */
export function didYouMean(given: string, known: Iterable<string>): string {
  const name = closestName(given, known)
  return name === undefined ? '' : ` Did you mean ${name}?`
}
