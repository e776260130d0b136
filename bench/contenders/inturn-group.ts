import { inturnOn } from './inturn.ts'
import { plainApp } from './plain-app.ts'

export const contender = inturnOn(plainApp({ groupCommit: true }))
