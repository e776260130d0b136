create table users (id serial primary key, is_frozen boolean not null default false);
create table sessions (token text primary key, user_id integer not null references users);
create table accounts (id serial primary key, owner_id integer not null references users, balance_minor bigint not null);
