import { type ApplyContext, type Caller, mutation, reject, resource } from 'inturn'
import { z } from 'zod'
import { isDiner } from './diners.ts'
import {
  awayAfterMs,
  evolve,
  findMember,
  itemsLeft,
  type Member,
  maxMembers,
  orderTotal,
  type Room,
  type RoomEvent,
  roomIdPattern,
  shareOf,
  takersOf,
  unready,
} from './room.ts'
import { rooms } from './tables.ts'

export const roomId = z.string().regex(roomIdPattern, 'expected 16 to 64 of A-Z a-z 0-9 _ -')

/** What a reader sees of a text. Invisible characters are still stored: emoji and Persian need some. */
function looksOf(text: string): string {
  return text
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .replace(/[\s\u2800]+/g, ' ')
    .normalize('NFKC')
    .trim()
}

// Some keyboards send Hangul as separate letters, which look the same as whole syllables.
const label = z
  .string()
  .normalize('NFC')
  .trim()
  .refine(
    (text) => /^[^\p{Cc}\p{Cs}]{1,40}$/u.test(text) && looksOf(text) !== '',
    'expected 1 to 40 characters on one line',
  )

// The largest order comes to 10^13, which a JavaScript number holds exactly.
const orderLine = z.object({
  name: label,
  price: z.int().min(0).max(1_000_000_000),
  quantity: z.int().min(1).max(100),
})
const items = z.array(orderLine).min(1).max(100)

const member = z.string()
const item = z.int().min(0)
const events = {
  joined: z.object({ member, name: z.string(), at: z.int() }),
  seen: z.object({ member, at: z.int() }),
  away: z.object({ member }),
  left: z.object({ member }),
  picked: z.object({ member, item }),
  dropped: z.object({ member, item }),
  marked: z.object({ member, ready: z.boolean() }),
  settled: z.object({ member }),
}

type Context = ApplyContext<typeof events>

const authorize = (_input: unknown, { caller }: { caller: Caller }): boolean => isDiner(caller)

export const openRoom = mutation({
  input: z.object({ roomId, title: label, items }),
  key: ({ roomId }) => `room:${roomId}`,
  authorize,
  refusals: { rooms_pkey: 'room_exists' },
  async run({ roomId, title, items }, { tx }) {
    await tx.insert(rooms).values({ id: roomId, title, items })
    return { total: orderTotal(items) }
  },
})

// Each handler below looks at the room and then changes it, with no thought for who else is
// clicking. Jobs of one room run one at a time.

const room = resource({ name: 'room', table: rooms })
const inRoom = { on: (input: { roomId: string }) => input.roomId, authorize, events }

export const joinRoom = room.mutation({
  ...inRoom,
  input: z.object({ roomId, name: label }),
  apply(room, { name }, context) {
    const member = context.job.caller.id
    if (room.settled) return reject('already_settled')
    if (findMember(room, member)) return reject('already_joined')
    if (room.members.length >= maxMembers) return reject('room_full', { maxMembers })
    const twin = room.members.find((other) => looksOf(other.name) === looksOf(name))
    if (twin) return reject('name_taken', { name: twin.name })
    const at = context.job.acceptedAt.getTime()
    record(room, context, { type: 'joined', data: { member, name, at } })
    return { member }
  },
})

export const leaveRoom = room.mutation({
  ...inRoom,
  input: z.object({ roomId }),
  apply: (room, _input, context) =>
    asMember(room, context, ({ id }) => {
      record(room, context, { type: 'left', data: { member: id } })
      return null
    }),
})

/**
 * A closed tab says no goodbye, so every open page sends this now and then. It marks the caller as
 * present, and the members whose pages have stopped sending it as away.
 */
export const markPresent = room.mutation({
  ...inRoom,
  input: z.object({ roomId }),
  apply(room, _input, context) {
    if (room.settled) return reject('already_settled')
    const at = context.job.acceptedAt.getTime()
    for (const { id, seenAt = 0, away } of room.members) {
      if (id === context.job.caller.id) {
        record(room, context, { type: 'seen', data: { member: id, at } })
      } else if (!away && at - seenAt > awayAfterMs) {
        record(room, context, { type: 'away', data: { member: id } })
      }
    }
    return null
  },
})

/** The caller needs no seat: they may be waiting for this one, or be its owner on another phone. */
export const freeSeat = room.mutation({
  ...inRoom,
  input: z.object({ roomId, member: member.max(100) }),
  apply(room, { member }, context) {
    if (room.settled) return reject('already_settled')
    const seated = findMember(room, member)
    if (!seated) return null
    if (!seated.away) return reject('not_away', { name: seated.name })
    record(room, context, { type: 'left', data: { member } })
    return null
  },
})

/** Takes one more portion. `item` is its index in the order. */
export const pickItem = room.mutation({
  ...inRoom,
  input: z.object({ roomId, item }),
  apply: (room, { item }, context) =>
    asMember(room, context, (me) => {
      const line = room.items[item]
      if (!line) return reject('unknown_item')
      if (takersOf(room, item).length >= line.quantity) {
        return reject('none_left', { name: line.name })
      }
      record(room, context, { type: 'picked', data: { member: me.id, item } })
      return { share: shareOf(room, me) }
    }),
})

export const dropItem = room.mutation({
  ...inRoom,
  input: z.object({ roomId, item }),
  apply: (room, { item }, context) =>
    asMember(room, context, (me) => {
      const line = room.items[item]
      if (!line) return reject('unknown_item')
      if (!me.picks.includes(item)) return reject('not_picked', { name: line.name })
      record(room, context, { type: 'dropped', data: { member: me.id, item } })
      return { share: shareOf(room, me) }
    }),
})

/** `share` is the one that the diner saw, which a click that was still on its way may have changed. */
export const markReady = room.mutation({
  ...inRoom,
  input: z.object({ roomId, ready: z.boolean(), share: z.int().min(0) }),
  apply: (room, { ready, share: seen }, context) =>
    asMember(room, context, (me) => {
      const share = shareOf(room, me)
      if (ready && share !== seen) return reject('share_changed', { share })
      record(room, context, { type: 'marked', data: { member: me.id, ready } })
      return { share }
    }),
})

export const settleRoom = room.mutation({
  ...inRoom,
  input: z.object({ roomId }),
  apply: (room, _input, context) =>
    asMember(room, context, ({ id }) => {
      const left = itemsLeft(room).map(({ name }) => name)
      if (left.length > 0) return reject('items_left', { names: left })
      const awaited = unready(room).map(({ name }) => name)
      if (awaited.length > 0) return reject('not_ready', { names: awaited })
      record(room, context, { type: 'settled', data: { member: id } })
      return { shares: room.members.map((one) => ({ name: one.name, share: shareOf(room, one) })) }
    }),
})

/** The caller says who acts, never the input. */
function asMember<Returned>(room: Room, { job }: Context, act: (me: Member) => Returned) {
  if (room.settled) return reject('already_settled')
  const me = findMember(room, job.caller.id)
  return me ? act(me) : reject('not_a_member')
}

/** The only way that a room changes, so that watchers miss nothing. */
function record(room: Room, { emit }: Context, event: RoomEvent): void {
  evolve(room, event)
  emit(event.type, event.data)
}
