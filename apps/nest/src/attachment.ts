// Connects the instances of a decorated class to the application that they belong to. No state is
// global, because one process may hold several applications, as tests do.

import type { Locks } from '@inturn/locks'
import { Inject, Optional } from '@nestjs/common'

/** What a decorated instance needs from its application. */
export interface Attachment {
  locks(): Locks
}

/** This is both the injection token and the name of the property that receives it. */
export const attachmentKey = '~inturn'

const decorated = new WeakSet<object>()

/**
 * Has Nest inject the attachment into a class's instances, and makes the application fail at start
 * without it. The injection is optional, so a unit test that only compiles a module needs no inturn.
 */
export function requireModule(prototype: { onModuleInit?(): unknown }): void {
  if (decorated.has(prototype)) return
  decorated.add(prototype)
  Inject(attachmentKey)(prototype, attachmentKey)
  Optional()(prototype, attachmentKey)

  const original = prototype.onModuleInit
  Object.defineProperty(prototype, 'onModuleInit', {
    configurable: true,
    writable: true,
    value: function onModuleInit(this: object): unknown {
      attachmentOf(this)
      return original?.call(this)
    },
  })
}

/** Attaches an instance that came from `useFactory` or `useValue`, into which Nest injects nothing. */
export function attach(instance: object, attachment: Attachment): void {
  const isDecorated = prototypesOf(instance).some((prototype) => decorated.has(prototype))
  if (isDecorated) Reflect.set(instance, attachmentKey, attachment)
}

export function attachmentOf(instance: object): Attachment {
  const attachment: Attachment | undefined = Object(instance)[attachmentKey]
  if (attachment) return attachment
  throw new Error(
    `${instance?.constructor.name} uses inturn's decorators, so Nest must create it, in an application that imports InturnModule.forRoot() or forRootAsync().`,
  )
}

/** Returns an object and its prototypes, nearest first. */
export function prototypesOf(value: unknown): object[] {
  if (typeof value !== 'object' || value === null) return []
  return [value, ...prototypesOf(Object.getPrototypeOf(value))]
}
