CREATE TABLE "accounts" (
	"id" text PRIMARY KEY NOT NULL,
	"cents" integer NOT NULL,
	"version" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "entries" (
	"position" bigserial PRIMARY KEY NOT NULL,
	"label" text NOT NULL,
	"account" text NOT NULL,
	"cents" integer NOT NULL,
	"version" integer NOT NULL,
	"ran_at" double precision NOT NULL,
	"release" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "receipts" (
	"label" text PRIMARY KEY NOT NULL
);
