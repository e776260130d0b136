import { isSQLWrapper } from 'drizzle-orm'

/*
 * Each job works on a copy of a resource's state, and only the differences are saved.
 * structuredClone would drop an instance's class and turn a Buffer into a Uint8Array, and the usual
 * libraries leave the keys of a Map uncopied, so this file does its own copying.
 */

const maxDepth = 256

type Fields = Record<string, unknown>

/**
 * Maps each copied class instance to its original. Private fields cannot be compared, so an
 * instance counts as equal only to the one that it was copied from.
 */
const originals = new WeakMap<object, object>()

/** Makes a deep copy. An object that appears in several places is still one object in the copy. */
export function copyState<Value>(value: Value): Value {
  return copy(value, new Map(), maxDepth) as Value
}

function copy(value: unknown, copies: Map<object, object>, depthLeft: number): unknown {
  if (typeof value !== 'object' || value === null) return value
  const known = copies.get(value)
  if (known) return known
  if (depthLeft === 0) throw new TypeError(`A resource's state is over ${maxDepth} levels deep.`)
  const made = copyShallowly(value)
  if (made === value) return value
  // Record the copy before copying its members, because one of them may refer back to it.
  copies.set(value, made)

  const deeper = (member: unknown): unknown => copy(member, copies, depthLeft - 1)
  if (made instanceof Map) {
    for (const [key, member] of value as Map<unknown, unknown>)
      made.set(deeper(key), deeper(member))
  } else if (made instanceof Set) {
    for (const member of value as Set<unknown>) made.add(deeper(member))
  } else if (Array.isArray(made)) {
    for (const [index, member] of made.entries()) made[index] = deeper(member)
  } else if (!ArrayBuffer.isView(made)) {
    const fields = made as Fields
    for (const name of Object.keys(fields)) {
      if (typeof fields[name] === 'object') fields[name] = deeper(fields[name])
    }
  }
  return made
}

/** Returns an empty collection for a Map or a Set, and the value itself if it is immutable. */
function copyShallowly(value: object): object {
  const prototype = Object.getPrototypeOf(value)
  if (prototype === Object.prototype) return { ...value }
  if (Array.isArray(value)) return value.slice()
  if (prototype === Date.prototype) return new Date(value as Date)
  if (value instanceof Map) return new Map()
  if (value instanceof Set) return new Set()
  if (Buffer.isBuffer(value)) return Buffer.from(value)
  if (ArrayBuffer.isView(value)) return structuredClone(value)
  if (prototype && isImmutable(value)) return value

  const instance = Object.setPrototypeOf({ ...value }, prototype)
  if (prototype) originals.set(instance, originals.get(value) ?? value)
  return instance
}

function isImmutable(instance: object): boolean {
  const tag = Object.prototype.toString.call(instance)
  return Object.isFrozen(instance) || isSQLWrapper(instance) || tag.startsWith('[object Temporal.')
}

/** Whether `after`, which began as a copy of `before`, is still equal to it. */
export function isSameState(
  before: unknown,
  after: unknown,
  compared?: Map<object, object>,
): boolean {
  if (Object.is(before, after)) return true
  if (typeof before !== 'object' || typeof after !== 'object' || !before || !after) return false
  const prototype = Object.getPrototypeOf(before)
  if (prototype !== Object.getPrototypeOf(after)) return false
  if (prototype === Date.prototype) return Object.is(Number(before), Number(after))
  if (ArrayBuffer.isView(before)) return bytesOf(before).equals(bytesOf(after as ArrayBufferView))
  // A pair that was seen before is either equal, or still being compared further up the stack.
  const pairs = compared ?? new Map<object, object>()
  if (pairs.get(after) === before) return true
  pairs.set(after, before)

  if (before instanceof Map || before instanceof Set) {
    return isSameState([...before], [...(after as Iterable<unknown>)], pairs)
  }
  if (Array.isArray(before)) {
    const members = after as unknown[]
    return (
      before.length === members.length &&
      before.every((it, at) => isSameState(it, members[at], pairs))
    )
  }
  if (prototype && prototype !== Object.prototype && originals.get(after) !== before) return false
  const names = Object.keys(before)
  return (
    names.length === Object.keys(after).length &&
    names.every(
      (name) =>
        Object.hasOwn(after, name) &&
        isSameState((before as Fields)[name], (after as Fields)[name], pairs),
    )
  )
}

function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength)
}
