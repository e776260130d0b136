// Too large to install for two lines of the manual, so their use goes unchecked.
declare module '@opentelemetry/instrumentation-http'
declare module '@opentelemetry/sdk-node'
