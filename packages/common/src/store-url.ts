/** Postgres takes a list of hosts, or none for a socket, so `URL` cannot parse all its forms. */
function isPostgresUrl(text: string): boolean {
  const host = String.raw`(\[[^\]]*\]|[^/?#@:,]*)(:\d*)?`
  const form = new RegExp(`^postgres(ql)?://([^/?#]*@)?${host}(,${host})*([/?][^@#]*)?$`)
  return form.test(text)
}

const strayPercent = /%(?![\da-f]{2})/i

const stores = {
  postgres: {
    isValid: (url: string): boolean => isPostgresUrl(url) && !strayPercent.test(url),
    advice:
      'Write it as a URL that starts with postgres://, and percent-encode any of / ? # @ % in the user, the password or the name.',
  },
  redis: {
    isValid: (url: string): boolean => isSocketPath(url) || isRedisUrl(url),
    advice:
      'Write it as redis[s]://[user:password@]host[:port][/database], with any special characters in the password percent-encoded.',
  },
}

/**
 * Throws a TypeError that names `source` if a store's URL is malformed. An unescaped "/", "?" or "#"
 * in a password would make the driver read part of it as a host, and then print it in an error. For
 * the same reason the message includes neither the URL nor a parser's error.
 */
export function checkStoreUrl(
  store: keyof typeof stores,
  source: string,
  url: unknown,
): asserts url is string {
  const { isValid, advice } = stores[store]
  if (typeof url !== 'string' || !isValid(url)) {
    throw new TypeError(`${source} is malformed. ${advice}`)
  }
}

function isSocketPath(text: string): boolean {
  return /^\/[^/]/.test(text)
}

function isRedisUrl(text: string): boolean {
  try {
    const { hostname, username, password, pathname, search, hash } = new URL(text)
    decodeURIComponent(username + password)
    const isWhole = /^(\/\d*)?$/.test(pathname) && !search.includes('@') && hash === ''
    return /^rediss?:\/\//.test(text) && hostname !== '' && isWhole
  } catch {
    return false
  }
}
