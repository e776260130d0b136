CREATE TABLE "ledger" (
	"line" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "ledger_line_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"account_id" text NOT NULL,
	"cents" bigint NOT NULL,
	"job_id" uuid NOT NULL,
	"note" text
);
--> statement-breakpoint
CREATE INDEX "ledger_by_account" ON "ledger" USING btree ("account_id","line");