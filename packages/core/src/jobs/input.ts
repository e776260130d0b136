import { type FieldError, limits, ProblemError } from '@inturn/client'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { fieldName, findJsonFault, findTextFault, toJson } from './json.ts'

const maxListedErrors = 100
const maxDetailedErrors = 5

/** The text that is stored with the job. */
export function encodeInput(input: unknown): string {
  const fault = findJsonFault(input, findTextFault)
  if (fault) throw invalidInput([fault])
  const json = toJson(input)
  const bytes = Buffer.byteLength(json)
  if (bytes > limits.maxInputBytes) {
    const detail = `The input has ${bytes} bytes, and the limit is ${limits.maxInputBytes}.`
    throw new ProblemError('too_large', detail)
  }
  return json
}

/** Both the API and the worker parse the stored text, so that they see the same value. */
export async function parseInput(schema: StandardSchemaV1, inputJson: string): Promise<unknown> {
  const parsed = await schema['~standard'].validate(JSON.parse(inputJson))
  if (!parsed.issues) return parsed.value
  throw invalidInput(fieldErrorsOf(parsed.issues))
}

export function fieldErrorsOf(issues: readonly StandardSchemaV1.Issue[]): FieldError[] {
  return issues.slice(0, maxListedErrors).map(({ path = [], message }) => ({
    field: fieldName(Array.from(path, (step) => (typeof step === 'object' ? step.key : step))),
    message,
  }))
}

export function listFaults(errors: readonly FieldError[], whole: string): string {
  return errors
    .slice(0, maxDetailedErrors)
    .map(({ field, message }) => `${field || whole}: ${message}`)
    .join('; ')
}

function invalidInput(errors: FieldError[]): ProblemError {
  return new ProblemError('invalid_input', listFaults(errors, 'input'), { errors })
}
