import type { StandardSchemaV1 } from '@standard-schema/spec'
import { didYouMean } from './did-you-mean.ts'

/** The names of a call's options, or a synchronous schema for the value of each. */
export type OptionRules = readonly string[] | Readonly<Record<string, StandardSchemaV1>>

/**
 * Throws a TypeError if an option is unknown or breaks its schema. JavaScript callers have no type
 * checker, and a misspelt option would otherwise silently take its default. The message never
 * shows a value, because that could be a URL with a password.
 */
export function checkOptions(call: string, rules: OptionRules, options: unknown): void {
  const names = isNameList(rules) ? rules : Object.keys(rules)
  const refuse = (sentence: string) => new TypeError(`${sentence} It takes ${names.join(', ')}.`)
  if (typeof options !== 'object' || options === null) {
    throw refuse(`${call} needs its options as an object.`)
  }
  for (const name in options) {
    if (names.includes(name)) continue
    throw refuse(`${call} has no option ${JSON.stringify(name)}.${didYouMean(name, names)}`)
  }
  if (isNameList(rules)) return
  const faults = Object.entries(rules).flatMap(([name, schema]) =>
    describeFaults(name, schema, Reflect.get(options, name)),
  )
  if (faults.length > 0) throw refuse(`Wrong options for ${call} (${faults.join('; ')}).`)
}

function isNameList(rules: OptionRules): rules is readonly string[] {
  return Array.isArray(rules)
}

function describeFaults(name: string, schema: StandardSchemaV1, value: unknown): string[] {
  const { issues = [] } = schema['~standard'].validate(value) as StandardSchemaV1.Result<unknown>
  return issues.map(({ path = [], message }) => {
    const steps = path.map((step) => String(typeof step === 'object' ? step.key : step))
    return `${[name, ...steps].join('.')}: ${message}`
  })
}
