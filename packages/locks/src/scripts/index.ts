import { acquire, acquireOne } from './acquire.ts'
import { inspect } from './inspect.ts'
import { releaseMany, takeFree } from './many.ts'
import { moveUp } from './move-up.ts'
import { raise } from './raise.ts'
import { release, releaseWithRider } from './release.ts'
import { renew } from './renew.ts'
import { takers } from './takers.ts'

export const scripts = {
  acquire,
  acquireOne,
  inspect,
  moveUp,
  raise,
  release,
  releaseMany,
  releaseWithRider,
  renew,
  takeFree,
  takers,
}
