/// <reference lib="dom" />

// Pages are type-checked along with the server, and the DOM's `performance` would hide Node's.
interface Performance {
  eventLoopUtilization: import('node:perf_hooks').Performance['eventLoopUtilization']
}
