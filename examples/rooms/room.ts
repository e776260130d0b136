// What a room is, and how each event changes it. The server and the page both run this file, so a
// page that has every event shows just what Postgres holds.

export const maxMembers = 4

/** Whoever opens a room makes up its id. It is all that keeps strangers out, so it is long. */
export const roomIdPattern: RegExp = /^[\w-]{16,64}$/

/** An open page reports this often. A member is away after three missed reports. */
export const reportEveryMs = 15_000
export const awayAfterMs: number = 3 * reportEveryMs

/** Money is in whole won, so that no sum is ever rounded. */
export interface Item {
  name: string
  /** Of one portion. */
  price: number
  quantity: number
}

export interface Member {
  id: string
  name: string
  ready: boolean
  /** The index of an item, once for each portion taken. */
  picks: number[]
  /** When their page last reported, in milliseconds by the database's clock. */
  seenAt?: number
  away?: boolean
}

export interface Room {
  id: string
  title: string
  items: Item[]
  members: Member[]
  settled: boolean
}

export type RoomEvent =
  | { type: 'joined'; data: { member: string; name: string; at: number } }
  | { type: 'seen'; data: { member: string; at: number } }
  | { type: 'left' | 'away'; data: { member: string } }
  | { type: 'picked' | 'dropped'; data: { member: string; item: number } }
  | { type: 'marked'; data: { member: string; ready: boolean } }
  | { type: 'settled'; data: { member: string } }

export function evolve(room: Room, { type, data }: RoomEvent): void {
  if (type === 'joined') {
    room.members.push({
      id: data.member,
      name: data.name,
      ready: false,
      picks: [],
      seenAt: data.at,
    })
    return
  }
  const member = findMember(room, data.member)
  if (!member) throw new Error(`A \`${type}\` event names no member of the room.`)
  switch (type) {
    case 'seen':
      member.seenAt = data.at
      member.away = false
      break
    case 'away':
      member.away = true
      break
    case 'left':
      room.members = room.members.filter((other) => other !== member)
      break
    case 'picked':
    case 'dropped':
      if (type === 'picked') member.picks.push(data.item)
      else member.picks.splice(member.picks.indexOf(data.item), 1)
      // They agreed to another share.
      member.ready = false
      break
    case 'marked':
      member.ready = data.ready
      break
    case 'settled':
      room.settled = true
  }
}

export function findMember({ members }: Room, id: string): Member | undefined {
  return members.find((member) => member.id === id)
}

/** Who has the item, once for each portion. */
export function takersOf({ members }: Room, item: number): Member[] {
  return members.flatMap((member) => member.picks.filter((pick) => pick === item).map(() => member))
}

export function itemsLeft(room: Room): Item[] {
  return room.items.filter((line, item) => takersOf(room, item).length < line.quantity)
}

export function unready({ members }: Room): Member[] {
  return members.filter(({ ready }) => !ready)
}

export function shareOf({ items }: Room, { picks }: Member): number {
  return sum(picks.map((item) => items[item]?.price ?? 0))
}

export function pickedTotal(room: Room): number {
  return sum(room.members.map((member) => shareOf(room, member)))
}

export function orderTotal(items: Item[]): number {
  return sum(items.map(({ price, quantity }) => price * quantity))
}

function sum(amounts: number[]): number {
  return amounts.reduce((total, amount) => total + amount, 0)
}
