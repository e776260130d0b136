import { date, integer, pgTable, primaryKey, text, uuid } from 'drizzle-orm/pg-core'

export const roomTypes = pgTable('room_types', {
  id: text().primaryKey(),
  rooms: integer().notNull(),
})

/** A night gets its row with its first booking. Until then, all rooms of the type are left. */
export const stock = pgTable(
  'stock',
  {
    roomType: text('room_type')
      .notNull()
      .references(() => roomTypes.id),
    night: date().notNull(),
    roomsLeft: integer('rooms_left').notNull(),
  },
  (table) => [primaryKey({ columns: [table.roomType, table.night] })],
)

export const bookings = pgTable('bookings', {
  id: uuid().primaryKey(),
  guest: text().notNull(),
  roomType: text('room_type')
    .notNull()
    .references(() => roomTypes.id),
  checkIn: date('check_in').notNull(),
  nights: integer().notNull(),
  status: text({ enum: ['held', 'paid', 'released'] })
    .notNull()
    .default('paid'),
})
