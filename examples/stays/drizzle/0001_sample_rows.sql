INSERT INTO "room_types" ("id", "rooms") VALUES ('double', 100), ('suite', 1);
