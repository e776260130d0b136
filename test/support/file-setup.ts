import { afterAll } from 'vitest'
import { removeWhatWasMade } from './stores.ts'

// Left to the end of the run, they would be gigabytes to write out and then to delete.
afterAll(removeWhatWasMade)
