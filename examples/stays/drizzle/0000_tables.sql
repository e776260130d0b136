CREATE TABLE "bookings" (
	"id" uuid PRIMARY KEY NOT NULL,
	"guest" text NOT NULL,
	"room_type" text NOT NULL,
	"check_in" date NOT NULL,
	"nights" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "room_types" (
	"id" text PRIMARY KEY NOT NULL,
	"rooms" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "stock" (
	"room_type" text NOT NULL,
	"night" date NOT NULL,
	"rooms_left" integer NOT NULL,
	CONSTRAINT "stock_room_type_night_pk" PRIMARY KEY("room_type","night")
);
--> statement-breakpoint
ALTER TABLE "bookings" ADD CONSTRAINT "bookings_room_type_room_types_id_fk" FOREIGN KEY ("room_type") REFERENCES "public"."room_types"("id") ON DELETE no action ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "stock" ADD CONSTRAINT "stock_room_type_room_types_id_fk" FOREIGN KEY ("room_type") REFERENCES "public"."room_types"("id") ON DELETE no action ON UPDATE no action;