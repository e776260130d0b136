import { describe, expect, test } from 'vitest'
import { checkOptions } from './options.ts'
import { checkStoreUrl } from './store-url.ts'

const schemaOf = (validate) => ({ '~standard': { version: 1, vendor: 'test', validate } })
const aNumber = schemaOf((value) =>
  typeof value === 'number' ? { value } : { issues: [{ message: 'expected a number' }] },
)

describe('checkOptions', () => {
  const names = ['retries', 'signal']

  test('known options pass, and any of them may be left out', () => {
    expect(() => checkOptions('open()', names, { retries: 1 })).not.toThrow()
    expect(() => checkOptions('open()', { retries: aNumber }, { retries: 1 })).not.toThrow()
  })

  test.for([undefined, null, 'retries', 3])('%j is refused in place of an object', (options) => {
    expect(() => checkOptions('open()', names, options)).toThrow(
      new TypeError('open() needs its options as an object. It takes retries, signal.'),
    )
  })

  test('an unknown option is named, with a suggestion only if a known name is close', () => {
    expect(() => checkOptions('open()', names, { retires: 1 })).toThrow(
      'open() has no option "retires". Did you mean retries? It takes retries, signal.',
    )
    expect(() => checkOptions('open()', names, { colour: 1 })).toThrow(
      'open() has no option "colour". It takes retries, signal.',
    )
  })

  test('every invalid value is reported by its path, and no value is shown', () => {
    const aPool = schemaOf(() => ({
      issues: [{ path: [{ key: 'sizes' }, 0], message: 'too big' }],
    }))
    const options = { retries: 'secret', pool: {} }
    expect(() => checkOptions('open()', { retries: aNumber, pool: aPool }, options)).toThrow(
      new TypeError(
        'Wrong options for open() (retries: expected a number; pool.sizes.0: too big). It takes retries, pool.',
      ),
    )
  })
})

describe('checkStoreUrl', () => {
  test.for([
    ['postgres', 'postgres://ann:p%2Fw@db.example:5432/shop?sslmode=require'],
    ['postgres', 'postgresql://one.example:5432,[::1]:5433/shop'],
    ['postgres', 'postgres:///shop?host=/run/postgresql'],
    ['redis', 'redis://cache.example'],
    ['redis', 'rediss://ann:p%23w@cache.example:6380/2'],
    ['redis', '/run/redis.sock'],
  ])('the %s URL %s is accepted', ([store, url]) => {
    expect(() => checkStoreUrl(store, 'STORE_URL', url)).not.toThrow()
  })

  test.for([
    ['postgres', undefined],
    ['postgres', 'mysql://ann:secret@db.example/shop'],
    ['redis', 'cache.example:6379'],
    ['redis', 'redis://:secret@cache.example/shop'],
    ...[...'/?#%'].flatMap((character) => [
      ['postgres', `postgres://ann:12${character}secret@db.example/shop`],
      ['redis', `redis://ann:12${character}secret@cache.example`],
    ]),
  ])('the %s URL %s is refused without being shown', ([store, url]) => {
    const check = () => checkStoreUrl(store, 'STORE_URL', url)
    expect(check).toThrow(/^STORE_URL is malformed\. Write it as /)
    expect(check).not.toThrow(/secret|example/)
  })
})
