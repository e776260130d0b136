import type { AsJson, KeyEvent } from '@inturn/client'
import type { StandardSchemaV1 } from '@standard-schema/spec'

/** A schema for each type of event that a mutation emits. */
export type EventSchemas = Record<string, StandardSchemaV1>

export interface EmitOptions {
  /** The key to emit the event on. It must be one of the job's keys, and defaults to the first. */
  key?: string | undefined
}

/**
 * Emits an event, which watchers receive if the job commits. Without the `events` option, any type
 * and data are allowed.
 */
export type Emit<Schemas extends EventSchemas = never> = [Schemas] extends [never]
  ? (type: string, data?: unknown, options?: EmitOptions) => void
  : <Type extends keyof Schemas & string>(
      type: Type,
      data: StandardSchemaV1.InferInput<Schemas[Type]>,
      options?: EmitOptions,
    ) => void

/** The declared events, as watchers receive them. */
export type EventsFrom<Schemas extends EventSchemas> = [Schemas] extends [never]
  ? never
  : {
      [Type in keyof Schemas & string]: KeyEvent<
        Type,
        AsJson<StandardSchemaV1.InferOutput<Schemas[Type]>>
      >
    }[keyof Schemas & string]

export const eventTypeRule =
  'an event type is a letter, then up to 99 letters, digits, dots, colons, dashes or underscores'

/**
 * An event type is written unescaped into a line of a stream, so it must contain nothing that could
 * end the line.
 */
export function isEventType(type: unknown): type is string {
  return typeof type === 'string' && /^[A-Za-z][\w.:-]{0,99}$/.test(type)
}
