INSERT INTO "accounts" ("id", "cents") VALUES ('alice', 1000), ('bob', 1000), ('carol', 0);
