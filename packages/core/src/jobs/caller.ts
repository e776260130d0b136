import { limits } from '@inturn/client'
import type { Caller } from '../definitions/register.ts'
import { findTextFault, toJson } from './json.ts'

/** No authenticated caller can have this id, so none can read the anonymous caller's jobs. */
export const anonymous: Caller = Object.freeze({ id: '' })

export interface StoredCaller {
  callerId: string
  callerJson: string
}

/** A fault here is the app's, not the client's. */
export function encodeCaller(caller: Caller): StoredCaller {
  const id: unknown = caller.id
  const usable = typeof id === 'string' ? id !== '' && !findTextFault(id) : Number.isSafeInteger(id)
  if (!usable && caller !== anonymous) {
    throw new TypeError("A caller needs an id, as in { id: 'user-7' }: a whole number, or text.")
  }
  const callerJson = toJson(caller)
  if (Buffer.byteLength(callerJson) > limits.maxCallerBytes) {
    throw new RangeError(
      `A caller is stored with each job. Keep it to ${limits.maxCallerBytes} bytes.`,
    )
  }
  return { callerId: String(id), callerJson }
}
