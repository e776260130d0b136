// Converts the app's own schemas, which may come from any library, to JSON Schema.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import type { z } from 'zod'

export type JsonSchema = z.core.JSONSchema.JSONSchema

/**
 * Describes what a schema takes, or what it gives once that is sent as JSON. A schema that JSON
 * Schema cannot express allows anything.
 */
export function describeSchema(schema: StandardSchemaV1, side: 'input' | 'output'): JsonSchema {
  const { vendor, jsonSchema } = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>
  const undescribed = {
    description: `This ${side} has no JSON Schema. The server still validates it.`,
  }
  if (!jsonSchema) return undescribed
  // With `any`, zod allows anything for a field that it cannot express, and describes the others.
  const zodOptions = { unrepresentable: 'any', override: side === 'input' ? tidy : asSent }
  try {
    const { $schema: _dialect, ...described } = jsonSchema[side]({
      target: 'draft-2020-12',
      libraryOptions: vendor === 'zod' ? zodOptions : {},
    })
    return JSON.parse(JSON.stringify(described))
  } catch {
    // The standard lets a library throw for a schema that it cannot express.
    return undescribed
  }
}

/** Whether `ref` leads to the member `id` of `$defs`. Libraries differ in what they escape. */
export function refersTo(ref: string, id: string): boolean {
  const escaped = id.replaceAll('~', '~0').replaceAll('/', '~1')
  const spellings = [id, escaped, encodeURIComponent(escaped), encodeURI(escaped)]
  return spellings.some((spelling) => ref === `#/$defs/${spelling}`)
}

interface Converted {
  zodSchema: z.core.$ZodTypes
  jsonSchema: JsonSchema
}

function tidy({ jsonSchema }: Converted): void {
  if (jsonSchema.type !== 'integer') return
  // Without a format, generators choose a type of 32 bits, which these bounds would overflow.
  const { minimum = -Infinity, maximum = Infinity } = jsonSchema
  if (minimum < -(2 ** 31) || maximum >= 2 ** 31) jsonSchema.format ??= 'int64'
  if (minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum
  if (maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum
}

/** What becomes of the types that JSON lacks. */
const sentAs: Record<string, JsonSchema> = {
  date: { type: 'string', format: 'date-time' },
  bigint: { type: 'string', pattern: '^-?\\d+$' },
  undefined: { type: 'null' },
  void: { type: 'null' },
}

function asSent(converted: Converted): void {
  const { zodSchema, jsonSchema } = converted
  const { def } = zodSchema._zod
  tidy(converted)
  Object.assign(jsonSchema, sentAs[def.type])
  // A client that was generated earlier must keep working when the app adds a field.
  if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties
  if (def.type === 'object' && jsonSchema.required) {
    // JSON leaves out a member that is undefined.
    jsonSchema.required = jsonSchema.required.filter(
      (name) => !mayGiveUndefined(def.shape[name] as StandardSchemaV1),
    )
  }
}

/** Whether the schema accepts `undefined`, and has no default to put in its place. */
export function mayGiveUndefined(schema: StandardSchemaV1): boolean {
  const parsed = tryParse(schema, undefined)
  return parsed !== undefined && parsed.value === undefined
}

/** Returns undefined if the value does not fit, or if the schema cannot say so at once. */
export function tryParse(schema: StandardSchemaV1, value: unknown): { value: unknown } | undefined {
  try {
    const checked = schema['~standard'].validate(value)
    if (!(checked instanceof Promise)) return checked.issues ? undefined : checked
    checked.catch(() => {})
  } catch {
    // A transform may throw for a value that it does not expect.
  }
  return undefined
}
