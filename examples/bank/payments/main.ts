import { startPaymentServer } from './server.ts'

const { url } = await startPaymentServer()
console.log(`Start the bank with PAYMENTS_URL=${url}`)
