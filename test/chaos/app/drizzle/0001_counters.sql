CREATE TABLE "counters" (
	"id" text PRIMARY KEY NOT NULL,
	"count" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "increments" (
	"counter" text NOT NULL,
	"label" text
);
