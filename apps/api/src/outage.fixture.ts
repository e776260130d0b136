import { type FaultyProxy, startProxy } from '@inturn/test-support/proxy'

export interface StoreProxy extends FaultyProxy, AsyncDisposable {
  /** The store's URL, by way of the proxy. */
  url: string
  down(): void
}

export async function proxyStore(storeUrl: string): Promise<StoreProxy> {
  const url = new URL(storeUrl)
  const proxy = await startProxy(Number(url.port))
  url.port = String(proxy.port)
  return {
    ...proxy,
    url: url.href,
    down() {
      proxy.refuse(true)
      proxy.cut()
    },
    [Symbol.asyncDispose]: proxy.close,
  }
}
