create table accounts (id text primary key, cents int not null, version int not null);
--> statement-breakpoint
-- It has no unique constraint, so that a job which is applied twice reaches the audit.
create table entries (
  account text not null,
  version int not null,
  job text not null,
  cents int not null,
  balance int not null,
  pid int not null,
  at bigint not null
);
