import type { Program } from '@inturn/servers'
import { findProgram } from '@inturn/servers'
import { type Browser, chromium } from 'playwright-core'

export const chromiumProgram: Program = {
  id: 'chromium',
  title: 'Chromium or Chrome',
  commands: [
    'chromium',
    'chromium-headless-shell',
    'google-chrome',
    'chromium-browser',
    'Google Chrome',
  ],
  // Debian's launchers in /usr/bin name this folder, so they cannot start a private copy.
  folders: ['/usr/lib/chromium', '/Applications/Google Chrome.app/Contents/MacOS'],
  minVersion: '123',
  packages: {
    // The shell needs no desktop libraries. With no font at all, text has no size.
    debian: {
      patterns: ['chromium-headless-shell', 'fonts-dejavu-core'],
      install: 'chromium',
      libraryFolders: ['pulseaudio'],
    },
    brew: 'google-chrome',
    dnf: 'chromium',
    apk: 'chromium',
    pacman: 'chromium',
  },
}

// Chromium calls its makers at every start. Here no name resolves, so it reaches only this machine.
const args = [
  '--disable-gpu',
  '--disable-quic',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
]

/** The machine's own browser, or else a private copy, which is installed the first time. */
export async function launchChromium(): Promise<Browser> {
  const { path, env } = await findProgram(chromiumProgram)
  return chromium.launch({ executablePath: path, args, env: { ...process.env, ...env } })
}
