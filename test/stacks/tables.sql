create table wallets (id text primary key, balance int not null constraint no_overdraft check (balance >= 0));
create table samples (
  id text primary key, at timestamptz, local timestamp, day date, doc jsonb, big bigint,
  price numeric(30, 10), tags text[], counts int[], bytes bytea, flag boolean, ratio float8);
