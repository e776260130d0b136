CREATE TABLE "top_ups" (
	"id" uuid PRIMARY KEY NOT NULL,
	"account_id" text NOT NULL,
	"cents" bigint NOT NULL,
	"status" text NOT NULL,
	"charge_id" text
);
--> statement-breakpoint
ALTER TABLE "accounts" ADD COLUMN "reserved_cents" bigint DEFAULT 0 NOT NULL;