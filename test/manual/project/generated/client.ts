import type { SqlDriverAdapterFactory } from '@prisma/client/runtime/client'

/** The part of a generated Prisma client that the manual uses. test/stacks checks a real one. */
export declare class PrismaClient {
  constructor(options: { adapter: SqlDriverAdapterFactory })
  $connect(): Promise<void>
}
