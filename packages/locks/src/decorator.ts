// This file implements `@locks.locked()`, which runs each call of a method inside `withLock`.
import { inspect } from 'node:util'
import type { Keys } from './options.ts'

type AsyncMethod = (...args: never[]) => PromiseLike<unknown>

/** Causes a type error unless the key function accepts the method's arguments. */
type CheckArguments<Method extends AsyncMethod, Args extends unknown[]> = ((
  ...args: Args
) => void) extends (...args: Parameters<Method>) => void
  ? unknown
  : { error: 'The key function must take the same arguments as the method.' }

/** It works as a standard decorator, and under `experimentalDecorators`. */
export interface LockedDecorator<Args extends unknown[], This> {
  <Method extends AsyncMethod, Self extends This>(
    method: Method & CheckArguments<Method, Args>,
    context: ClassMethodDecoratorContext<Self>,
  ): Method
  <Method extends AsyncMethod>(
    target: This,
    name: string | symbol,
    descriptor: TypedPropertyDescriptor<Method> & CheckArguments<Method, Args>,
  ): TypedPropertyDescriptor<Method>
}

/** Fixed keys, or a function that is called with the method's arguments and `this`. */
export type KeysOfCall<Args extends unknown[], This> = Keys | ((this: This, ...args: Args) => Keys)

export function createDecorator<Args extends unknown[], This>(
  keys: KeysOfCall<Args, This>,
  withLock: (keys: Keys, work: () => unknown) => Promise<unknown>,
): LockedDecorator<Args, This> {
  function wrap(method: unknown, name: unknown) {
    if (typeof method !== 'function') {
      throw new TypeError(`@locks.locked() decorates methods, and ${inspect(name)} is not one.`)
    }
    async function locked(this: This, ...args: Args): Promise<unknown> {
      const wanted = typeof keys === 'function' ? keys.apply(this, args) : keys
      return await withLock(wanted, () => Reflect.apply(method as AsyncMethod, this, args))
    }
    Object.defineProperties(locked, {
      name: { value: method.name },
      length: { value: method.length },
    })
    // Decorators of frameworks such as NestJS keep their metadata on the function, and look for it
    // along its prototypes.
    return Object.setPrototypeOf(locked, method)
  }

  function decorate(
    subject: unknown,
    context: DecoratorContext | string | symbol,
    descriptor?: PropertyDescriptor,
  ): unknown {
    if (typeof context !== 'object') {
      return { ...descriptor, value: wrap(descriptor?.value, context) }
    }
    return wrap(context.kind === 'method' ? subject : undefined, context.name)
  }
  return decorate as LockedDecorator<Args, This>
}
