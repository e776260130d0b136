import type { HandlerOptions } from '@inturn/api'
import { checkOptions } from '@inturn/common'
import { type AppOptions, type ConnectOptions, connectOptionShape } from '@inturn/core'
import type { WorkerOptions } from '@inturn/worker'
import type { FactoryProvider, ModuleMetadata } from '@nestjs/common'
import { z } from 'zod'

export interface InturnModuleOptions extends Omit<ConnectOptions, 'app'> {
  /**
   * The options of `defineApp`. Its `mutations` are served beside the decorated methods, and its
   * `migrations` are relative to the working directory.
   */
  app?: Partial<AppOptions> | undefined
  /** If true, the application migrates the database as it starts. Defaults to false. */
  migrate?: boolean | undefined
  /** The options of `startWorker`, or false for a process that runs no jobs. Defaults to true. */
  worker?: boolean | Omit<WorkerOptions, keyof ConnectOptions> | undefined
  /** Serves inturn's HTTP API under `prefix`, with the options of `createHandler`. */
  api?: false | (Omit<HandlerOptions, keyof ConnectOptions> & { prefix: string }) | undefined
}

export interface InturnModuleAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  inject?: FactoryProvider['inject']
  useFactory(...injected: never[]): InturnModuleOptions | Promise<InturnModuleOptions>
}

// `defineApp`, `startWorker` and `createHandler` check the options that are passed on to them.
const optionShape: z.ZodRawShape = {
  ...connectOptionShape,
  app: z.looseObject({}).optional(),
  migrate: z.boolean().optional(),
  worker: z.union([z.boolean(), z.looseObject({})], 'expected a boolean or options').optional(),
  api: z
    .union(
      [z.literal(false), z.looseObject({ prefix: z.string().regex(/^(\/[\w.~-]+)+$/) })],
      "expected false, or options with a prefix such as '/inturn'",
    )
    .optional(),
}

export function checkModuleOptions(options: InturnModuleOptions): InturnModuleOptions {
  checkOptions('InturnModule', optionShape, options)
  const { api, app } = options
  if (api && !api.authenticate && !app?.authenticate && !app?.anonymous) {
    throw new TypeError(
      "InturnModule's api needs authenticate, because Nest's guards do not protect it. To let anyone submit jobs, set app.anonymous.",
    )
  }
  return options
}
