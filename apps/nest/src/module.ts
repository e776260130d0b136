// Ties inturn to the life of a Nest application.
//
// Nest runs each startup hook on its modules from the greatest `distance` to the least, and each
// shutdown hook in reverse. The client must outlast every provider, and every provider must outlast
// the worker, even one that closes its pool in `onModuleDestroy`. No place in the import graph
// gives either order, so the two modules here set their own distances.

import { type DynamicModule, Inject, Module, type Provider, type Type } from '@nestjs/common'
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core'
import { attachmentKey } from './attachment.ts'
import {
  checkModuleOptions,
  type InturnModuleAsyncOptions,
  type InturnModuleOptions,
} from './options.ts'
import { Runtime } from './runtime.ts'

/** The injection token of the client. Nest prints it if the module is missing. */
export const INTURN = 'Inturn, which InturnModule.forRoot() provides'

/** Injects the client that `connect` returns. Give it the type `Inturn<AppOf<…>>`. */
export function InjectInturn(): PropertyDecorator & ParameterDecorator {
  return Inject(INTURN)
}

/** Runs the application's `@Mutation` and `@Effect` methods. Import it once, in the root module. */
// biome-ignore lint/complexity/noStaticOnlyClass: Nest identifies a module by its class
export class InturnModule {
  static forRoot(options: InturnModuleOptions): DynamicModule {
    return InturnModule.forRootAsync({ useFactory: () => options })
  }

  static forRootAsync(options: InturnModuleAsyncOptions): DynamicModule {
    const { imports = [], inject = [], useFactory } = options
    if (typeof useFactory !== 'function') {
      throw new TypeError('InturnModule.forRootAsync() needs useFactory.')
    }
    const runtime: Provider = { provide: attachmentKey, useFactory: () => new Runtime() }
    const configuration: Provider = {
      provide: 'InturnConfiguration',
      inject: [attachmentKey, ...inject],
      useFactory: async (runtime: Runtime, ...injected: never[]) => {
        runtime.configure(checkModuleOptions(await useFactory(...injected)))
        return {}
      },
    }
    const client: Provider = {
      provide: INTURN,
      inject: [attachmentKey],
      useFactory: ({ client }: Runtime) => client,
    }
    return {
      module: InturnModule,
      global: true,
      imports: [...imports, { module: InturnWorkerModule, providers: [workerHooks] }],
      providers: [runtime, configuration, client, clientHooks],
      exports: [attachmentKey, INTURN],
    }
  }
}
Module({})(InturnModule)

class InturnWorkerModule {}
Module({})(InturnWorkerModule)

const clientHooks: Provider = {
  provide: 'InturnClientHooks',
  inject: [attachmentKey, ModulesContainer, HttpAdapterHost],
  useFactory(runtime: Runtime, modules: ModulesContainer, host: HttpAdapterHost) {
    setDistance(modules, InturnModule, Number.POSITIVE_INFINITY)
    return {
      onModuleInit: () => runtime.connect(modules, host),
      beforeApplicationShutdown: () => runtime.endRequests(),
      onApplicationShutdown: () => runtime.disconnect(),
    }
  },
}

const workerHooks: Provider = {
  provide: 'InturnWorkerHooks',
  inject: [attachmentKey, ModulesContainer],
  useFactory(runtime: Runtime, modules: ModulesContainer) {
    setDistance(modules, InturnWorkerModule, Number.NEGATIVE_INFINITY)
    return {
      onApplicationBootstrap: () => runtime.startWorker(),
      onModuleDestroy: () => runtime.drainWorker(),
    }
  },
}

function setDistance(modules: ModulesContainer, type: Type, distance: number): void {
  const found = [...modules.values()].filter(({ metatype }) => metatype === type)
  if (found.length > 1) {
    throw new Error('InturnModule is imported twice. Import it once, in the root module.')
  }
  for (const module of found) module.distance = distance
}
