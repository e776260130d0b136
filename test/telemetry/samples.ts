/** A scrape's values, by series as it is written: `name{label="value"}`. */
export function samplesOf(scrape: string): Record<string, number> {
  const lines = [...scrape.matchAll(/^([^#\s].*) (\S+)$/gm)]
  return Object.fromEntries(lines.map(([, series, value]) => [series, Number(value)]))
}
