export const text: object = { type: 'string' }
export const count: object = { type: 'integer' }
export const flag: object = { type: 'boolean' }
export const time: object = { type: 'string', format: 'date-time' }
export const id: object = { type: 'string', format: 'uuid' }

export function object(
  required: Record<string, object>,
  optional: Record<string, object> = {},
): object {
  const properties = { ...required, ...optional }
  return { type: 'object', required: Object.keys(required), properties }
}

export function list(items: object): object {
  return { type: 'array', items }
}

export function ref(kind: 'schemas' | 'parameters' | 'responses', name: string): { $ref: string } {
  return { $ref: `#/components/${kind}/${name}` }
}

export function response(
  description: string,
  schema: object,
  headers?: object,
  type = 'application/json',
): object {
  return { description, headers, content: { [type]: { schema } } }
}

/** The responses that any operation on jobs or keys may give. */
export const failures: object = {
  '4XX': ref('responses', 'Refused'),
  '5XX': ref('responses', 'Fault'),
}
