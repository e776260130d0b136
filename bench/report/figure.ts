const format = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })

export function figure(value: number): string {
  return Number.isFinite(value) ? format.format(value).replaceAll(',', ' ') : '–'
}
