import 'reflect-metadata'
import { freshNamespace, migratedDatabase, testRedisUrl } from '@inturn/test-support/stores'
import { Module } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { onTestFinished } from 'vitest'

export const quiet = { logger: false, abortOnError: false } as const

export async function freshStores() {
  return { database: await migratedDatabase(), redis: testRedisUrl(), namespace: freshNamespace() }
}

export function moduleOf(metadata) {
  @Module(metadata)
  class TestModule {}
  return TestModule
}

/** Starts an application without a server, which is closed after the test. */
export async function start(metadata, options = {}) {
  const application = await NestFactory.createApplicationContext(moduleOf(metadata), {
    ...quiet,
    ...options,
  })
  onTestFinished(() => application.close())
  return application
}

export function deferred() {
  let resolve: (value?: unknown) => void = () => {}
  const promise = new Promise((settle) => {
    resolve = settle
  })
  return { promise, resolve }
}
