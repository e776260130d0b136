import { NestFactory } from '@nestjs/core'
import { shop } from './shop.module.ts'

const { DATABASE_URL: database, REDIS_URL: redis, PORT: port = 3000 } = process.env
if (!database || !redis) throw new Error('Set DATABASE_URL and REDIS_URL.')

const application = await NestFactory.create(shop({ database, redis }))
await application.enableShutdownHooks().listen(port, '127.0.0.1')
