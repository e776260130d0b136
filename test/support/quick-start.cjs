// Preloaded through NODE_OPTIONS, which reaches a command's children too, but takes no such flag.
require('node:v8').setFlagsFromString('--no-opt')
