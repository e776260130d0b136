CREATE TABLE "writes" (
	"position" bigserial PRIMARY KEY NOT NULL,
	"key" text NOT NULL,
	"label" text NOT NULL,
	"job_id" uuid NOT NULL,
	"run_id" uuid NOT NULL
);
