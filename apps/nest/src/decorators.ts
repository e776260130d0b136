// Defines `@Mutation` and `@Effect`. They only record their options, by class and method name, so
// it does not matter whether another decorator replaces the method before or after them.

import type {
  DedupeScope,
  DuplicateCode,
  EffectOptions,
  EventSchemas,
  MutationOptions,
  RefusalSchemas,
} from '@inturn/core'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { requireModule } from './attachment.ts'
import type {
  EffectMethodContext,
  HandlerDecorator,
  MethodOnEnd,
  MutationMethodContext,
} from './types.ts'

interface Named {
  /** The name that callers submit, and that jobs are stored under. Defaults to the method's name. */
  name?: string
}

/** One use of `@Mutation` or `@Effect`. */
export interface Declaration {
  decorator: 'Mutation' | 'Effect'
  property: string
  options: Named
}

/** The declarations of every class that has been loaded, by the class's prototype. */
export const declarations: Map<object, Declaration[]> = new Map()

/** Makes a provider's method the handler of a mutation. It takes the options of `mutation()`. */
export function Mutation<
  InputSchema extends StandardSchemaV1,
  const ConstraintCode extends string = never,
  Events extends EventSchemas = never,
  const Internal extends boolean = false,
  const Scope extends DedupeScope = 'caller',
  Output extends StandardSchemaV1 = never,
  Rejects extends RefusalSchemas = never,
>(
  options: Omit<MutationOptions<InputSchema, unknown, ConstraintCode, Events, Internal>, 'run'> &
    MethodOnEnd<StandardSchemaV1.InferOutput<InputSchema>> &
    Named & { dedupeScope?: Scope; output?: Output; rejects?: Rejects },
): HandlerDecorator<
  InputSchema,
  MutationMethodContext<Events>,
  ConstraintCode | DuplicateCode<NoInfer<Scope>>,
  Events,
  NoInfer<Internal>,
  NoInfer<Output>,
  NoInfer<Rejects>
> {
  return declare('Mutation', options)
}

/** Makes a provider's method the handler of an effect. It takes the options of `effect()`. */
export function Effect<
  InputSchema extends StandardSchemaV1,
  Events extends EventSchemas = never,
  const Internal extends boolean = false,
  const Scope extends DedupeScope = 'caller',
  Output extends StandardSchemaV1 = never,
  Rejects extends RefusalSchemas = never,
>(
  options: Omit<EffectOptions<InputSchema, unknown, Events, Internal>, 'run'> &
    MethodOnEnd<StandardSchemaV1.InferOutput<InputSchema>> &
    Named & { dedupeScope?: Scope; output?: Output; rejects?: Rejects },
): HandlerDecorator<
  InputSchema,
  EffectMethodContext<Events>,
  DuplicateCode<NoInfer<Scope>>,
  Events,
  NoInfer<Internal>,
  NoInfer<Output>,
  NoInfer<Rejects>
> {
  return declare('Effect', options)
}

function declare(decorator: Declaration['decorator'], options: Named) {
  return (target: object, property: string, descriptor: PropertyDescriptor): void => {
    assertInstanceMethod(decorator, target, property, descriptor)
    const where = `${target.constructor.name}.${String(property)}`
    if (typeof options !== 'object' || options === null || 'run' in options) {
      throw new TypeError(
        `@${decorator} on ${where} needs its options as an object, without run: the method is the handler.`,
      )
    }
    const others = declarations.get(target) ?? []
    if (others.some((other) => other.property === property)) {
      throw new TypeError(`${where} has two of @Mutation and @Effect. A method takes only one.`)
    }
    declarations.set(target, [...others, { decorator, property, options }])
    requireModule(target)
  }
}

export function assertInstanceMethod(
  decorator: string,
  target: object,
  property: string | symbol,
  descriptor: PropertyDescriptor | undefined,
): void {
  if (typeof property === 'object') {
    throw new TypeError(`@${decorator} needs "experimentalDecorators": true in tsconfig.json.`)
  }
  if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
    const name = String(property ?? Reflect.get(target, 'name'))
    throw new TypeError(`@${decorator} decorates instance methods, and ${name} is not one.`)
  }
}
