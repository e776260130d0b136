/** Names a value that JSON would silently turn into `null` or `{}`. Ask before `toJSON` has run. */
export function nameIfLostInJson(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value)
  if (typeof value !== 'object' || value === null) return undefined
  if (value.constructor === Object || Array.isArray(value)) return undefined
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'an invalid Date' : undefined
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1)
  const isHollow = kind !== 'Object' && !('toJSON' in value) && Object.keys(value).length === 0
  return isHollow ? `${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}` : undefined
}
