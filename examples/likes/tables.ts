import { integer, pgTable, primaryKey, text } from 'drizzle-orm/pg-core'

export const posts = pgTable('posts', {
  id: text().primaryKey(),
  likes: integer().notNull().default(0),
})

export const postLikes = pgTable(
  'post_likes',
  {
    postId: text('post_id')
      .notNull()
      .references(() => posts.id),
    userId: text('user_id').notNull(),
  },
  (table) => [primaryKey({ columns: [table.postId, table.userId] })],
)
