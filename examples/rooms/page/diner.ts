/** 128 random bits. `crypto.randomUUID` is missing on plain HTTP, which is how a phone gets here. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16))
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('')
}

/** The secret outlives the tab, so a seat does too. `?as=2` keeps another, to try the room alone. */
export function dinerHeaders(): Record<string, string> {
  const slot = `diner-secret:${new URLSearchParams(location.search).get('as') ?? 1}`
  const secret = localStorage.getItem(slot) ?? randomId()
  localStorage.setItem(slot, secret)
  return { 'x-diner-secret': secret }
}
