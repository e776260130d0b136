// Finds the decorated methods of a Nest application, and defines an inturn app from them.

import { resolve } from 'node:path'
import {
  type App,
  type AppOptions,
  canonicalKey,
  defineApp,
  definitionOf,
  effect,
  type HandlerContext,
  type Mutation,
  mutation,
  type SubmitFollowUp,
} from '@inturn/core'
import { Logger } from '@nestjs/common'
import type { ModulesContainer } from '@nestjs/core'
import { type Attachment, attach, prototypesOf } from './attachment.ts'
import { type Declaration, declarations } from './decorators.ts'
import { holdingJobKeys } from './locked.ts'

type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>
type Wrapper = NonNullable<ReturnType<NestModule['providers']['get']>>

interface Handler extends Declaration {
  instance: object
  /** The class and the method, for messages. */
  label: string
}

export function discoverApp(
  container: ModulesContainer,
  given: Partial<AppOptions>,
  attachment: Attachment,
): App {
  const modules = [...container.values()]
  const providers = modules.flatMap((module) => [...module.providers.values()])
  for (const { instance } of providers) attach(instance as object, attachment)
  for (const module of modules) assertOnlyProvidersHandle(module)
  warnOfUnprovidedClasses(providers)
  return defineAppWith(findHandlers(providers), given)
}

function findHandlers(providers: Wrapper[]): Handler[] {
  const handlers: Handler[] = []
  // An alias from `useExisting` is a second provider of the same instance.
  const seen = new Set<unknown>()
  for (const provider of providers) {
    const found = handlersOf(provider)
    if (!found[0] || seen.has(provider.instance)) continue
    if (provider.isTransient || !provider.isDependencyTreeStatic()) {
      const scope = provider.isTransient
        ? 'is transient'
        : 'is request-scoped, or depends on a provider that is'
      throw new Error(
        `${found[0].label} cannot handle jobs, because its provider ${scope}. A job has no request, so use the default scope, and read the user from job.caller.`,
      )
    }
    seen.add(provider.instance)
    handlers.push(...found)
  }
  return handlers
}

/** A subclass inherits its parents' handlers, unless it decorates the same method again. */
function handlersOf(wrapper: Wrapper): Handler[] {
  const instance = wrapper.instance as object
  const prototypes = prototypesOf(instance ?? classOf(wrapper)?.prototype)
  const inherited = prototypes.reverse().flatMap((prototype) => declarations.get(prototype) ?? [])
  return [...new Map(inherited.map((found) => [found.property, found])).values()].map((found) => ({
    ...found,
    instance,
    label: `${instance?.constructor.name ?? classOf(wrapper)?.name}.${String(found.property)}`,
  }))
}

/** A request-scoped factory has no instance yet, so its token may be the only sign of its class. */
function classOf({ token }: Wrapper): { name: string; prototype: unknown } | undefined {
  return typeof token === 'function' ? token : undefined
}

function assertOnlyProvidersHandle({ controllers, injectables, middlewares }: NestModule): void {
  const others = [...controllers.values(), ...injectables.values(), ...middlewares.values()]
  const [found] = others.flatMap((wrapper) => handlersOf(wrapper as Wrapper))
  if (!found) return
  throw new Error(
    `@${found.decorator} is on ${found.label}, but a controller, guard or interceptor cannot handle jobs. Move the method to a provider.`,
  )
}

/** This is no error, because the class may belong to another application in the same program. */
function warnOfUnprovidedClasses(providers: Wrapper[]): void {
  const provided = new Set(
    providers.flatMap((it) => [it.instance, classOf(it)?.prototype].flatMap(prototypesOf)),
  )
  const missing = [...declarations.keys()].filter((prototype) => !provided.has(prototype))
  if (missing.length === 0) return
  const names = missing.map((prototype) => prototype.constructor.name).join(', ')
  new Logger('InturnModule').warn(
    `These classes have @Mutation or @Effect methods, which will not run because no module lists the class in its providers: ${names}.`,
  )
}

function defineAppWith(handlers: Handler[], given: Partial<AppOptions>): App {
  const mutations = new Map(Object.entries(given.mutations ?? {}))
  const owners = new Map([...mutations.keys()].map((name) => [name, 'the option app.mutations']))
  const nameOf = ({ options, property }: Handler): string => options.name ?? String(property)

  /** The method is looked up now, because a spy or a library may have replaced it since the start. */
  function toDefinition(call: string, target: unknown): Mutation {
    if (typeof target !== 'function') return target as Mutation
    const matches = handlers.filter((it) => Reflect.get(it.instance, it.property) === target)
    if (matches.length === 1) return mutations.get(nameOf(matches[0] as Handler)) as Mutation
    throw new TypeError(
      `${call}() takes a provider's method that has @Mutation or @Effect, and ${target.name || 'this function'} is not exactly one such method.`,
    )
  }

  function takingMethods(submit: SubmitFollowUp): SubmitFollowUp {
    return (target, input, options) => submit(toDefinition('submit', target), input, options)
  }

  function define({ decorator, instance, property, options }: Handler): Mutation {
    function run(input: unknown, context: HandlerContext): Promise<unknown> {
      const { schedule } = context
      context.submit = takingMethods(context.submit)
      context.schedule = (id, target, ...rest) =>
        schedule(id, toDefinition('schedule', target), ...rest)
      const keys = () =>
        [definitionOf(defined).key(input)].flat().map((it) => canonicalKey(app, it))
      return holdingJobKeys(keys, () =>
        Reflect.get(instance, property).call(instance, input, context),
      )
    }
    const { name: _name, ...rest } = options
    const create = decorator === 'Mutation' ? mutation : effect
    const defined = (create as (options: object) => Mutation)({ ...bindTo(instance, rest), run })
    const definition = definitionOf(defined)
    const { onEnd, limit } = definition
    if (limit?.by) definition.limit = { ...limit, by: limit.by.bind(instance) }
    if (onEnd) {
      definition.onEnd = (job, context) =>
        onEnd(job, { ...context, submit: takingMethods(context.submit) })
    }
    return defined
  }

  for (const handler of handlers) {
    const name = nameOf(handler)
    if (owners.has(name)) {
      throw new Error(
        `${owners.get(name)} and ${handler.label} both handle "${name}". Give one of them another name, or list the provider in only one module.`,
      )
    }
    owners.set(name, handler.label)
    try {
      mutations.set(name, define(handler))
    } catch (cause) {
      const reason = (cause as Error).message
      throw new TypeError(`@${handler.decorator} on ${handler.label}: ${reason}`, { cause })
    }
  }

  // The options may be an app from `defineApp`, which has a `kind`.
  const { kind: _kind, migrations, ...rest } = given as Partial<AppOptions> & { kind?: unknown }
  const app: App = defineApp({
    ...rest,
    mutations: Object.fromEntries(mutations),
    migrations: [migrations ?? []].flat().map(fromWorkingDirectory),
  })
  return app
}

/** Lets options such as `authorize` reach the provider as `this`. A schema may be a function too. */
function bindTo(instance: object, options: object): object {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [
      name,
      typeof value === 'function' && !('~standard' in value) ? value.bind(instance) : value,
    ]),
  )
}

type Folder = Exclude<AppOptions['migrations'], undefined | readonly unknown[]>

/** `defineApp` would resolve a relative path from its caller, which is this file. */
function fromWorkingDirectory(given: Folder): Folder {
  const absolute = (path: string | URL) =>
    typeof path === 'string' && !path.startsWith('file:') ? resolve(path) : path
  return typeof given === 'object' && 'folder' in given
    ? { ...given, folder: absolute(given.folder) }
    : absolute(given)
}
