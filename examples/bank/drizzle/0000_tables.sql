CREATE TABLE "accounts" (
	"id" text PRIMARY KEY NOT NULL,
	"cents" bigint NOT NULL
);
