// The console's script. It runs in the browser, so tsconfig.browser.json compiles this folder.

import { enhanceActions } from './actions.ts'
import { startLiveUpdates } from './live.ts'

async function drawCharts(): Promise<void> {
  // Only a page that has a chart loads the library.
  if (document.querySelector('[data-chart]')) (await import('./charts.ts')).drawCharts()
}

enhanceActions()
startLiveUpdates(drawCharts)
await drawCharts()
