import leven from 'leven'

/** Longer text is no typo, and comparing it would cost time. */
const maxLength = 100

/** The known name that `given` most likely meant, if one is close. */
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

/** A sentence to append, with its leading space; or nothing. */
export function didYouMean(given: string, known: Iterable<string>): string {
  const name = closestName(given, known)
  return name === undefined ? '' : ` Did you mean ${name}?`
}
