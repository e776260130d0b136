import { isSQLWrapper } from 'drizzle-orm'

// Each job works on a copy of a resource's state, and only what differs in the end is saved.

const maxDepth = 256

type Fields = Record<string, unknown>

/** Private fields cannot be compared, so an instance equals only what it was copied from. */
const originals = new WeakMap<object, object>()

export function copyState<Value>(value: Value): Value {
  return copy(value, maxDepth) as Value
}

function copy(value: unknown, depthLeft: number): unknown {
  if (typeof value !== 'object' || value === null) return value
  if (depthLeft === 0) {
    throw new TypeError(`A resource's state contains itself, or is over ${maxDepth} levels deep.`)
  }
  const deeper = (member: unknown): unknown => copy(member, depthLeft - 1)
  const prototype = Object.getPrototypeOf(value)
  if (prototype === Object.prototype) return withCopiedFields({ ...value }, deeper)
  if (Array.isArray(value)) return value.map(deeper)
  if (prototype === Date.prototype) return new Date(value as Date)
  if (value instanceof Map) return new Map(Array.from(value, ([key, it]) => [key, deeper(it)]))
  if (value instanceof Set) return new Set(Array.from(value, deeper))
  if (Buffer.isBuffer(value)) return Buffer.from(value)
  if (ArrayBuffer.isView(value)) return structuredClone(value)
  if (prototype && isImmutable(value)) return value

  const instance = Object.setPrototypeOf(withCopiedFields({ ...value }, deeper), prototype)
  if (prototype) originals.set(instance, originals.get(value) ?? value)
  return instance
}

function withCopiedFields(fields: Fields, deeper: (member: unknown) => unknown): Fields {
  for (const name in fields) {
    if (typeof fields[name] === 'object') fields[name] = deeper(fields[name])
  }
  return fields
}

function isImmutable(instance: object): boolean {
  const tag = Object.prototype.toString.call(instance)
  return Object.isFrozen(instance) || isSQLWrapper(instance) || tag.startsWith('[object Temporal.')
}

/** Whether `after`, which began as a copy of `before`, has come back to the same. */
export function isSameState(before: unknown, after: unknown): boolean {
  if (Object.is(before, after)) return true
  if (typeof before !== 'object' || typeof after !== 'object' || !before || !after) return false
  const prototype = Object.getPrototypeOf(before)
  if (prototype !== Object.getPrototypeOf(after)) return false
  if (prototype === Date.prototype) return Object.is(Number(before), Number(after))
  if (ArrayBuffer.isView(before)) return bytesOf(before).equals(bytesOf(after as ArrayBufferView))
  if (before instanceof Map || before instanceof Set) {
    return isSameState([...before], [...(after as Iterable<unknown>)])
  }
  if (Array.isArray(before)) {
    const members = after as unknown[]
    return (
      before.length === members.length && before.every((it, at) => isSameState(it, members[at]))
    )
  }
  if (prototype && prototype !== Object.prototype && originals.get(after) !== before) return false
  const names = Object.keys(before)
  return (
    names.length === Object.keys(after).length &&
    names.every(
      (name) =>
        Object.hasOwn(after, name) &&
        isSameState((before as Fields)[name], (after as Fields)[name]),
    )
  )
}

function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength)
}
