import { Cluster } from 'ioredis'

export const connections = {
  redis: () => new Cluster([process.env.REDIS_URL as string]),
}
