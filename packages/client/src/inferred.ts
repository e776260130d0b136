import type { KeyEvent } from './event.ts'
import type { FinalJob } from './job.ts'

/** As much of a mutation as a client needs, so that no server type is named here. */
export interface TypedMutation<Result = unknown, Refused = unknown, Emits = unknown> {
  readonly kind: 'mutation'
  readonly '~types'?: { input: unknown; result: Result; refused: Refused; event: Emits }
}

/** As much of an app as a client needs. It is the constraint for code that suits any app. */
export interface TypedApp {
  readonly mutations: Record<string, TypedMutation>
}

/** The app as HTTP clients see it: without its internal mutations. */
export interface PublicApp<App extends TypedApp> {
  readonly mutations: {
    [Name in keyof App['mutations'] as TypesOf<App['mutations'][Name]> extends { internal: true }
      ? never
      : Name]: App['mutations'][Name]
  }
}

export type NameIn<App extends TypedApp> = keyof App['mutations'] & string

type TypesOf<Defined extends TypedMutation> = NonNullable<Defined['~types']>

/** What a submit of a mutation takes, as in `InputOf<typeof withdraw>`. */
export type InputOf<Defined extends TypedMutation> = TypesOf<Defined>['input']

/** A mutation's job once it has ended, with its result and its refusals typed. */
export type OutcomeOf<Defined extends TypedMutation> = FinalJob<
  TypesOf<Defined>['result'],
  TypesOf<Defined>['refused']
>

/** The events that the mutations declare, or any event if none does. */
export type EventOf<App extends TypedApp> = OrAnyEvent<
  TypesOf<App['mutations'][NameIn<App>]>['event']
>

type OrAnyEvent<Declared> = [Declared] extends [never]
  ? KeyEvent
  : unknown extends Declared
    ? KeyEvent<string, unknown>
    : Declared
