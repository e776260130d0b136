import { Column, Entity, type MigrationInterface, PrimaryColumn, type QueryRunner } from 'typeorm'

@Entity('products')
export class Product {
  @PrimaryColumn('text')
  sku!: string

  @Column('integer')
  stock!: number
}

export class CreateProducts1700000000000 implements MigrationInterface {
  async up(runner: QueryRunner): Promise<void> {
    await runner.query('create table products (sku text primary key, stock integer not null)')
    await runner.query("insert into products values ('lamp', 10)")
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('drop table products')
  }
}
