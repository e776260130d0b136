INSERT INTO "posts" ("id", "likes") VALUES ('hello', 1);--> statement-breakpoint
INSERT INTO "post_likes" ("post_id", "user_id") VALUES ('hello', 'alice');
