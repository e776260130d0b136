/**
 * Throws if inturn's code has been bundled. Swagger UI and Bull Board would otherwise fail with an
 * obscure error, or serve pages whose scripts are missing.
 */
export function assertNotBundled(route: string, library: string, remedy: string): void {
  // In a bundle, this is the bundle's URL, or undefined if the bundle is CommonJS.
  if (/\/assert-not-bundled\.[jt]s(\?|$)/.test(import.meta.url ?? '')) return
  throw new Error(
    `${route} cannot be served from a bundle, because ${library} reads its files from its folder in node_modules. ${remedy}, or mark inturn as external in your bundler.`,
  )
}
