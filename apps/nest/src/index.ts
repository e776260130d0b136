export { Effect, Mutation } from './decorators.ts'
export { Locked } from './locked.ts'
export { INTURN, InjectInturn, InturnModule } from './module.ts'
export type { InturnModuleAsyncOptions, InturnModuleOptions } from './options.ts'
export type {
  AppOf,
  EffectMethodContext,
  HandlerDecorator,
  MutationMethodContext,
  ScheduleMethod,
  SubmitMethod,
} from './types.ts'
