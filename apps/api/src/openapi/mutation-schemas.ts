// The schemas that each mutation adds to the OpenAPI document: `<name>.input`, and with `output` or
// `rejects` also `<name>.job` and its parts. Every part has a name of its own, because generators
// name their types after these, and many cannot follow a reference into the middle of a schema.

import type { FailureCode } from '@inturn/client'
import { type App, type Definition, definitionOf } from '@inturn/core'
import { describeSchema, type JsonSchema, mayGiveUndefined, refersTo } from './app-schemas.ts'
import { schemaRef, toJsonSchema } from './components.ts'
import { job } from './schemas.ts'

const failureCodes = Object.keys({
  handler_error: true,
  timeout: true,
  crashed: true,
  invalid_input: true,
  invalid_result: true,
  refusal_not_returned: true,
} satisfies Record<FailureCode, true>)

export function declaresOutcomes({ output, rejects }: Definition): boolean {
  return Boolean(output ?? rejects)
}

export function mutationSchemas(app: App): Record<string, JsonSchema> {
  const offered = Object.entries(app.mutations)
    .map(([name, mutation]) => [name, definitionOf(mutation)] as const)
    .filter(([, { internal }]) => !internal)
  const named = new NamedSchemas(offered.flatMap(([name]) => [`${name}.input`, `${name}.job`]))
  for (const [name, definition] of offered) {
    named.set(`${name}.input`, describeSchema(definition.input, 'input'))
    if (declaresOutcomes(definition)) named.set(`${name}.job`, describeJob(name, definition, named))
  }
  return named.schemas
}

function describeJob(name: string, definition: Definition, named: NamedSchemas): JsonSchema {
  const { output, rejects } = definition
  const described = toJsonSchema(job, 'Job') as JsonSchema
  const properties = { ...described.properties }
  if (output) {
    const result = describeSchema(output, 'output')
    // A result of undefined is sent as null.
    const addsNull = mayGiveUndefined(output) && result.type !== 'null'
    const ref = named.add(`${name}.output`, result)
    properties.result = addsNull ? { anyOf: [ref, { type: 'null' }] } : ref
  }
  if (rejects) {
    const refusals = describeRefusals(name, definition, named)
    const failure = named.add(`${name}.failure`, errorWith(failureCodes))
    // This is not `oneOf`, because a refusal may have the same code as a failure or another refusal.
    properties.error = named.add(`${name}.error`, { anyOf: [...refusals, failure] })
  }
  return { ...described, properties }
}

function describeRefusals(name: string, definition: Definition, named: NamedSchemas): JsonSchema[] {
  const { rejects = {}, refusals, dedupeScope, resource } = definition
  const add = (code: string, detail?: JsonSchema, isOptional = false): JsonSchema =>
    named.add(`${name}.${code}`, errorWith([code], detail, isOptional))

  const described = Object.entries(rejects).map(([code, schema]) => {
    const detail = describeSchema(schema, 'output')
    const isOptional = mayGiveUndefined(schema)
    if (isOptional && detail.type === 'null') return add(code)
    return add(code, named.add(`${name}.${code}.detail`, detail), isOptional)
  })
  const bareCodes = new Set(Object.values(refusals))
  if (dedupeScope === 'everyone') bareCodes.add('duplicate')
  for (const code of bareCodes) described.push(add(code))
  if (resource) {
    const properties = { id: { type: 'string' as const } }
    described.push(add('not_found', { type: 'object', properties, required: ['id'] }))
  }
  return described
}

function errorWith(codes: string[], detail?: JsonSchema, isOptional = false): JsonSchema {
  return {
    type: 'object',
    properties: { code: { type: 'string', enum: codes }, ...(detail && { detail }) },
    required: detail && !isOptional ? ['code', 'detail'] : ['code'],
  }
}

/** Collects schemas under names that OpenAPI allows, and that generators can tell apart. */
class NamedSchemas {
  readonly schemas: Record<string, JsonSchema> = {}
  readonly #taken: Set<string>

  constructor(reserved: string[]) {
    this.#taken = new Set(reserved.map(withoutStyle))
  }

  /** Adds a schema under a free name that is close to the wanted one, and returns a reference. */
  add(wanted: string, schema: JsonSchema): JsonSchema {
    const name = this.#take(wanted)
    this.set(name, schema)
    return schemaRef(name)
  }

  /** Sets a schema. Each of its `$defs` becomes a schema of its own. */
  set(name: string, { $defs = {}, ...root }: JsonSchema): void {
    const parts = Object.entries($defs).map(([id, schema]) => ({
      id,
      schema,
      name: this.#take(`${name}.${id.replace(/^__/, '')}`),
    }))
    const move = (ref: string): string => {
      const part = parts.find(({ id }) => refersTo(ref, id))
      if (part) return schemaRef(part.name).$ref
      if (ref.startsWith('#/components/')) return ref
      return ref.replace(/^#(?=\/|$)/, schemaRef(name).$ref)
    }
    for (const part of [{ name, schema: root }, ...parts]) {
      // An `$id` would change the base against which the references are resolved.
      const { id: _id, $id: _base, ...schema } = part.schema
      this.schemas[part.name] = JSON.parse(JSON.stringify(schema), (member, value: unknown) =>
        member === '$ref' && typeof value === 'string' ? move(value) : value,
      )
    }
  }

  #take(wanted: string): string {
    const allowed = wanted.replace(/[^\w.-]/g, '_')
    let name = allowed
    for (let count = 2; this.#taken.has(withoutStyle(name)); count++) name = `${allowed}${count}`
    this.#taken.add(withoutStyle(name))
    return name
  }
}

/** Generators change the case and the punctuation of a name to suit their language. */
function withoutStyle(name: string): string {
  return name.toLowerCase().replace(/[_.-]/g, '')
}
