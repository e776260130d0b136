import { currentScope, type HandlerScope } from '@inturn/core'
import {
  type AcquireOptions,
  checkKeys,
  createDecorator,
  type Keys,
  type KeysOfCall,
  type LockedDecorator,
  resolveOptions,
} from '@inturn/locks'
import { attachmentOf, requireModule } from './attachment.ts'
import { assertInstanceMethod } from './decorators.ts'

/** The keys of each job whose decorated handler is running. */
const jobKeys = new WeakMap<HandlerScope, () => readonly string[]>()

/**
 * Runs each call of an async method while it holds a lock on the keys. It takes the arguments of
 * `locks.locked()`, and uses the Redis and the namespace of `InturnModule`.
 */
export function Locked<Args extends unknown[] = [], This = unknown>(
  keys: KeysOfCall<Args, This>,
  options: AcquireOptions = {},
): LockedDecorator<Args, NoInfer<This>> {
  // Check the arguments now, so that a mistake shows when the class is defined.
  if (typeof keys !== 'function') checkKeys(keys)
  resolveOptions('@Locked', options, { waitMs: 0, leaseMs: 10_000 })

  // Only the key function sees the instance, so the call's keys lead back to it.
  const instances = new WeakMap<object, object>()
  function keysOfCall(this: This, ...args: Args): Keys {
    const wanted = [...checkKeys(typeof keys === 'function' ? keys.apply(this, args) : keys)]
    instances.set(wanted, this as object)
    return wanted
  }
  const decorate = createDecorator(keysOfCall, async (wanted, work) => {
    const locks = attachmentOf(instances.get(wanted as object) as object).locks()
    const missing = withoutJobKeys(wanted as readonly string[])
    return missing.length === 0 ? await work() : await locks.withLock(missing, work, options)
  }) as unknown as (
    target: object,
    name: string,
    descriptor: PropertyDescriptor,
  ) => PropertyDescriptor

  return ((target: object, name: string, descriptor: PropertyDescriptor) => {
    assertInstanceMethod('Locked', target, name, descriptor)
    requireModule(target)
    // The descriptor is changed in place, because Nest's `applyDecorators` drops a returned one.
    return Object.assign(descriptor, decorate(target, name, descriptor))
  }) as unknown as LockedDecorator<Args, This>
}

/** Runs a handler, during which `@Locked` counts the job's keys as already held. */
export async function holdingJobKeys(
  keys: () => readonly string[],
  handler: () => unknown,
): Promise<unknown> {
  const scope = currentScope()
  if (scope) jobKeys.set(scope, keys)
  try {
    return await handler()
  } finally {
    if (scope) jobKeys.delete(scope)
  }
}

/** The worker holds the leases on a job's keys, so a handler that waited for one would never get it. */
function withoutJobKeys(wanted: readonly string[]): readonly string[] {
  const scope = currentScope()
  const held = (scope && jobKeys.get(scope)?.()) ?? []
  return wanted.filter((key) => !held.includes(key))
}
