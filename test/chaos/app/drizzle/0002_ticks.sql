CREATE TABLE "ticks" (
	"position" bigserial PRIMARY KEY NOT NULL,
	"schedule" text NOT NULL,
	"due_at" double precision NOT NULL
);
