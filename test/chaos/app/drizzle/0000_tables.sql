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
	"version" integer NOT NULL
);
