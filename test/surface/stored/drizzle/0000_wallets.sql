create table wallets (id text primary key, cents integer not null);
