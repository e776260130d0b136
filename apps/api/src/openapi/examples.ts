// The bodies with which `/docs` prefills "Try it out". Swagger UI's own samples fill in every
// optional member and take the largest number allowed, such as a delay of ten years.

import { type App, definitionOf } from '@inturn/core'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { describeSchema, type JsonSchema, refersTo, tryParse } from './app-schemas.ts'

/** These bound the example of a schema that is recursive or asks for a great many values. */
const maxValues = 500
const maxTextLength = 200

const textOfFormat: Record<string, string> = {
  uuid: '3fa85f64-5717-4562-b3fc-2c963f66afa6',
  email: 'user@example.com',
  uri: 'https://example.com/',
  date: '2030-01-31',
  time: '12:00:00',
  'date-time': '2030-01-31T12:00:00Z',
  duration: 'PT1H',
  ipv4: '192.0.2.1',
  ipv6: '2001:db8::1',
}

/** Returns a small input with only the required members. It prefers the schema's own examples. */
export function inputExample(input: StandardSchemaV1): unknown {
  const root = describeSchema(input, 'input')
  let valuesLeft = maxValues
  return sample(root, [root])

  function sample(schema: unknown, parents: JsonSchema[]): unknown {
    if (typeof schema !== 'object' || !schema || valuesLeft-- <= 0) return null
    const it = schema as JsonSchema
    const given = [it.examples?.[0], it.example, it.default, it.const, it.enum?.[0]]
    if (given.some((value) => value !== undefined))
      return given.find((value) => value !== undefined)
    const inner = (part: unknown): unknown => sample(part, parents)
    const recurs = (part: unknown): boolean => parents.includes(targetOf(part) as JsonSchema)
    if (it.$ref) return recurs(it) ? null : sample(targetOf(it), [...parents, targetOf(it) ?? it])
    if (it.allOf) {
      const parts = it.allOf.map(inner)
      return parts.every((part) => typeof part === 'object')
        ? Object.assign({}, ...parts)
        : parts[0]
    }
    const choices = it.anyOf ?? it.oneOf
    if (choices) return inner(choices.find((choice) => !recurs(choice)))
    switch ([it.type].flat()[0]) {
      case 'object':
        return Object.fromEntries(
          (it.required ?? []).map((name) => [
            name,
            inner(it.properties?.[name] ?? it.additionalProperties),
          ]),
        )
      case 'array': {
        if (it.prefixItems) return it.prefixItems.map(inner)
        const length = Math.min(it.minItems ?? (recurs(it.items) ? 0 : 1), maxValues)
        return Array.from({ length }, () => inner(it.items))
      }
      case 'string':
        return sampleText(it)
      case 'integer':
      case 'number':
        return sampleNumber(it)
      case 'boolean':
        return true
      default:
        return null
    }
  }

  function targetOf(schema: unknown): JsonSchema | undefined {
    const ref: unknown = Object(schema).$ref
    if (typeof ref !== 'string') return undefined
    if (ref === '#') return root
    return Object.entries(root.$defs ?? {}).find(([id]) => refersTo(ref, id))?.[1]
  }
}

function sampleText({ format = '', minLength = 0, maxLength }: JsonSchema): string {
  const plain = 'string'.padEnd(Math.min(minLength, maxTextLength), 'x').slice(0, maxLength)
  return textOfFormat[format] ?? plain
}

/** Returns 1, or else the allowed number that is nearest to it. */
function sampleNumber(schema: JsonSchema): number {
  const { minimum = -Infinity, maximum = Infinity, multipleOf } = schema
  const above = Number(schema.exclusiveMinimum ?? -Infinity)
  const below = Number(schema.exclusiveMaximum ?? Infinity)
  const step = multipleOf ?? 1
  const fits = (n: number): boolean => n >= minimum && n <= maximum && n > above && n < below
  const [low, high] = [Math.max(minimum, above), Math.min(maximum, below)]
  const nearest = Math.ceil(Math.min(Math.max(1, low), high) / step) * step
  return [nearest, nearest + step, nearest - step].find(fits) ?? (low + high) / 2
}

/** Returns a batch of one job that runs at once, of a mutation whose example is valid if any is. */
export function batchExample(app: App): object {
  const jobs: object[] = []
  for (const [mutation, defined] of Object.entries(app.mutations)) {
    const { input: schema, internal } = definitionOf(defined)
    if (internal) continue
    const job = { mutation, input: inputExample(schema) }
    if (tryParse(schema, job.input)) return { jobs: [job] }
    jobs.push(job)
  }
  return { jobs: jobs.slice(0, 1) }
}
