import type { AsJson, KeyEvent } from '@inturn/client'
import type { StandardSchemaV1 } from '@standard-schema/spec'

/** A schema for each type of event that a mutation emits. */
export type EventSchemas = Record<string, StandardSchemaV1>

export interface EmitOptions {
  /** One of the job's keys. Defaults to its first. */
  key?: string | undefined
}

/** Adds an event, which watchers get if the job commits. Without `events`, any type and data go. */
export type Emit<Schemas extends EventSchemas = never> = [Schemas] extends [never]
  ? (type: string, data?: unknown, options?: EmitOptions) => void
  : <Type extends keyof Schemas & string>(
      type: Type,
      data: StandardSchemaV1.InferInput<Schemas[Type]>,
      options?: EmitOptions,
    ) => void

/** The events as watchers get them. */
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

/** A type stands bare in a line of a stream, so it must hold nothing that could end the line. */
export function isEventType(type: unknown): type is string {
  return typeof type === 'string' && /^[A-Za-z][\w.:-]{0,99}$/.test(type)
}
