import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import type { FastifyInstance } from 'fastify'

const headers = {
  'content-security-policy': "default-src 'self'; img-src data:; frame-ancestors 'none'",
  'cache-control': 'no-cache',
}

/**
 * Serves `<page>.html` at the path, and `<page>.ts` and `<page>.css`, each bundled with its imports,
 * under `/assets/`. A real app would bundle them ahead of time.
 */
export async function servePage(server: FastifyInstance, path: string, page: URL): Promise<void> {
  const serve = (path: string, type: string, text: string) =>
    // A browser must be able to load a page before it can log in.
    server.get(path, { config: { public: true } }, (_request, reply) =>
      reply.headers(headers).type(`text/${type}; charset=utf-8`).send(text),
    )

  const stem = fileURLToPath(page)
  const html = await readFile(`${stem}.html`, 'utf8')
  // Links get passed on with a slash at the end.
  for (const alias of new Set([path, path.replace(/[^/*]$/, '$&/')])) serve(alias, 'html', html)
  const { outputFiles } = await build({
    entryPoints: [`${stem}.ts`, `${stem}.css`],
    bundle: true,
    format: 'esm',
    outdir: '/assets',
    write: false,
  })
  for (const { path, text } of outputFiles) {
    serve(path, path.endsWith('.css') ? 'css' : 'javascript', text)
  }
}
