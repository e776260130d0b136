import { type DynamicModule, Module } from '@nestjs/common'
import { TypeOrmModule } from '@nestjs/typeorm'
import { InturnModule } from 'inturn/nest'
import { joinedDriver } from 'inturn/pg'
import { CreateProducts1700000000000, Product } from './product.ts'
import { SalesController } from './sales.controller.ts'
import { Stock } from './stock.ts'

@Module({
  imports: [TypeOrmModule.forFeature([Product])],
  providers: [Stock],
  controllers: [SalesController],
})
class ShopModule {}

export function shop(stores: {
  database: string
  redis: string
  namespace?: string
}): DynamicModule {
  return {
    module: ShopModule,
    imports: [
      TypeOrmModule.forRoot({
        type: 'postgres',
        url: stores.database,
        // With this driver, the queries that a handler makes run in its job's transaction.
        driver: joinedDriver,
        entities: [Product],
        migrations: [CreateProducts1700000000000],
        migrationsRun: true,
      }),
      InturnModule.forRoot({ ...stores, migrate: true }),
    ],
  }
}
