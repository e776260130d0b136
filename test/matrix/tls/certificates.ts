import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Program } from '@inturn/servers'
import { findProgram, run } from '@inturn/servers'

const opensslProgram: Program = {
  id: 'openssl',
  title: 'OpenSSL',
  commands: ['openssl'],
  versionArgs: ['version'],
  packages: {
    debian: { patterns: ['openssl'], install: 'openssl' },
    conda: 'openssl',
    brew: 'openssl',
    dnf: 'openssl',
    apk: 'openssl',
    pacman: 'openssl',
  },
}

// A file of our own, since the system's may add extensions or be missing.
const config = `[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true
keyUsage = keyCertSign
[server]
subjectAltName = IP:127.0.0.1
`

/** Paths of PEM files. */
export interface Certificates {
  authority: string
  certificate: string
  key: string
}

/** Makes an authority, and has it sign a certificate for 127.0.0.1 but not for localhost. */
export async function issueCertificates(directory: string): Promise<Certificates> {
  const { path, env } = await findProgram(opensslProgram)
  const openssl = (args: string) =>
    run(path, args.split(' '), { cwd: directory, env: { ...process.env, ...env } })
  await mkdir(directory, { recursive: true })
  await writeFile(join(directory, 'openssl.cnf'), config)

  const request = 'req -config openssl.cnf -newkey rsa:2048 -nodes'
  await openssl(`${request} -subj /CN=ca -keyout ca.key -x509 -extensions authority -out ca.pem`)
  await openssl(`${request} -subj /CN=store -keyout server.key -out server.csr`)
  await openssl(
    'x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -sha256 ' +
      '-extfile openssl.cnf -extensions server -out server.crt',
  )
  return {
    authority: join(directory, 'ca.pem'),
    certificate: join(directory, 'server.crt'),
    key: join(directory, 'server.key'),
  }
}
