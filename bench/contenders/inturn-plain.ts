import { inturnOn } from './inturn.ts'
import { plainApp } from './plain-app.ts'

export const app = plainApp()

export const contender = inturnOn(app)
