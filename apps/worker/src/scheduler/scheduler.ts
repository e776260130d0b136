import { type App, batched, type LimitStore, type Stores, type Turn } from '@inturn/core'
import type { QueuedJob } from '@inturn/db'
import type { WorkerLease, WorkerLeases } from '@inturn/locks'
import { definitionOf, spansKeys } from '../executor/batch.ts'
import { mustRunAlone } from '../executor/crashes.ts'
import type { Executor } from '../executor/executor.ts'
import type { Reporter } from '../reporting/reporter.ts'
import {
  busyLineLength,
  maxSlotWaitAfterDirectLeaseMs,
  maxSlotWaitMs,
  waitingKeysPerSlot,
} from '../tuning.ts'
import { BatchSizes } from './batch-sizes.ts'
import { Conflicts } from './conflicts.ts'
import { DirectLeaseWaiter } from './direct-lease-waiter.ts'
import { type HeadReader, type LineFronts, readyHeads } from './head-reader.ts'
import { BusyKeys, Lane } from './lanes.ts'
import { Leaser, type Task } from './leaser.ts'
import { Limiter } from './limiter.ts'
import type { Permit } from './permit.ts'
import type { LaneName, Slot, SlotKind, Slots } from './slots.ts'
import { TaskRunner } from './task-runner.ts'

export interface SchedulerParts {
  app: App
  stores: Stores
  leases: WorkerLeases
  leaseMs: number
  limits: LimitStore
  slots: Slots
  reader: HeadReader
  executor: Executor
  reporter: Reporter
}

/**
 * Decides which keys get a lease and a slot, and when.
 *
 * A key that may have work waits in a lane. Whenever a lane can have a slot, its first keys are leased
 * and read together, and become tasks. A task runs in one slot for one time slice. Its keys are then
 * released, and queue again if they have more jobs. Keys that get no slot soon go back to BullMQ,
 * where another worker can take them. A key may be dropped at any point, since the sweeper finds it.
 */
export class Scheduler {
  readonly #parts: SchedulerParts
  readonly #lanes = new Map<LaneName, Lane>()
  readonly #busyKeys = new BusyKeys()
  readonly #conflicts: Conflicts
  readonly #leaser: Leaser
  readonly #directLeaseWaiter: DirectLeaseWaiter
  readonly #limiter: Limiter
  readonly #runner: TaskRunner
  readonly #putBack: (unstarted: { task: Task; lane: Lane }) => Promise<void>
  readonly #underWay = new Set<Promise<void>>()
  /** Wakes `takeTurn` when the fresh lane is next served. */
  #onRoom: (() => void) | undefined
  #isDraining = false

  constructor(parts: SchedulerParts) {
    const { app, stores, leases, slots, reader } = parts
    const sizes = new BatchSizes(app)
    this.#parts = parts
    this.#conflicts = new Conflicts(app, stores, leases)
    this.#directLeaseWaiter = new DirectLeaseWaiter(leases, reader)
    this.#leaser = new Leaser({
      ...{ app, leases, pool: stores.pool, reader, sizes, slots },
      onReady: (keys) => this.offer(keys),
      onLockedDirectly: (keys) =>
        keys.length > 0 && this.#track(this.#waitForLockedKeys(keys), keys[0]),
    })
    this.#limiter = new Limiter({
      ...parts,
      pool: stores.pool,
      isQueued: (key) => this.isWaiting(key),
      onWoken: (fronts) => this.offerHeads(fronts, Number.POSITIVE_INFINITY),
      track: (work) => this.#track(work),
    })
    this.#runner = new TaskRunner({
      ...{
        ...parts,
        sizes,
        leaser: this.#leaser,
        conflicts: this.#conflicts,
        busyKeys: this.#busyKeys,
      },
      isDraining: () => this.#isDraining,
      start: (task) => this.#start(task, 'fresh'),
      offer: (keys, lane) => this.offer(keys, lane),
      track: (work) => this.#track(work),
    })
    this.#putBack = batched(async (all) => this.#returnToLanes(all), {
      maxInFlight: 1,
      maxWeight: Infinity,
    })
  }

  /** Queues a turn's keys. Resolves when this worker has room for another turn. */
  async takeTurn(turn: Turn): Promise<void> {
    const fresh = this.#lane('fresh')
    this.offer(turn.lines.map(({ key }) => key))
    const isFull = (): boolean =>
      fresh.isStalled || fresh.size >= waitingKeysPerSlot * this.#parts.slots.size
    while (isFull() && !this.#isDraining) {
      await new Promise<void>((resolve) => {
        this.#onRoom = resolve
      })
    }
  }

  /** Queues keys that may have work. A key that is waiting already keeps its place. */
  offer(keys: readonly string[], name?: LaneName): void {
    if (this.#isDraining) {
      this.#parts.stores.turns.sendForKeys('passed on', keys)
      return
    }
    for (const key of keys) {
      if (this.isWaiting(key)) continue
      const lane = this.#lane(name ?? (this.#busyKeys.has(key) ? 'busy' : 'fresh'))
      lane.add(key)
      this.#wake(lane)
    }
  }

  /** Queues the keys whose first job may run and is older than `beforeSeq`. */
  offerHeads(fronts: LineFronts, beforeSeq: number): void {
    this.offer(fronts.toReadAgain)
    for (const { key, line, head } of readyHeads(fronts)) {
      if (head.seq >= beforeSeq) continue
      const { effect } = definitionOf(this.#parts.app, head)
      if (effect) this.offer([key], `effect:${head.mutation}`)
      else this.offer([key], line.length >= busyLineLength ? 'busy' : undefined)
    }
  }

  isWaiting(key: string): boolean {
    for (const lane of this.#lanes.values()) if (lane.has(key)) return true
    return false
  }

  /** Lets each task finish its transaction, and passes all keys on to other workers. */
  async drain(): Promise<void> {
    this.#isDraining = true
    this.#directLeaseWaiter.close()
    this.#limiter.stopPolling()
    this.#parts.slots.close()
    this.#onRoom?.()
    for (const lane of this.#lanes.values())
      this.#parts.stores.turns.requeue(lane.takeAll(), undefined)
    while (this.#underWay.size > 0) await Promise.all(this.#underWay)
    await this.#limiter.close()
    // The last permits that were freed may have woken jobs, which are passed on too.
    await Promise.all(this.#underWay)
  }

  #wake(lane: Lane): void {
    if (lane.isServed) return
    lane.isServed = true
    this.#track(this.#serve(lane))
  }

  /**
   * Runs until the lane is empty: waits for a slot, leases the lane's first keys, and starts their
   * tasks. One task takes that slot, and the others wait for slots ahead of the next round.
   */
  async #serve(lane: Lane): Promise<void> {
    do {
      const timer = setInterval(() => this.#onNoSlot(lane), maxSlotWaitMs)
      const slot = await this.#parts.slots.take(lane.name)
      clearInterval(timer)
      if (!slot) break
      const keys = lane.takeForLease(this.#leaser.spareKeys)
      lane.isStalled = false
      if (lane.name === 'fresh') this.#onRoom?.()
      const tasks = keys.length > 0 ? await this.#lease(keys) : []
      for (const task of tasks) this.#noteBacklog(task)
      const first = tasks.find((task) => this.#slotKindOf(task, lane.name) === lane.name)
      for (const task of tasks) this.#start(task, lane.name, task === first ? slot : undefined)
      if (!first) slot.release()
    } while (lane.size > 0 || lane.isStalled)
    lane.isServed = false
  }

  async #lease(keys: string[]): Promise<Task[]> {
    this.#conflicts.refresh()
    return await this.#leaser.lease(keys).catch((error: unknown) => {
      this.#parts.reporter.fault(error, { key: keys[0] as string })
      return []
    })
  }

  /**
   * Marks a key with a backlog as busy before it runs, so that such keys cannot clog the fresh
   * lane.
   */
  #noteBacklog({ jobs, lease, lines }: Task): void {
    const key = lease.keys[0] as string
    const hasBacklog = (lines.get(key)?.length ?? 0) >= busyLineLength
    // A resource applies its backlog in one quick batch, so its key does not count as busy.
    if (!hasBacklog || definitionOf(this.#parts.app, jobs[0] as QueuedJob).resource) return
    if (!spansKeys(jobs)) this.#busyKeys.add(key)
  }

  #start(task: Task, from: LaneName, reserved?: Slot, maxWaitMs = maxSlotWaitMs): void {
    const kind = this.#slotKindOf(task, from)
    if (kind === 'fresh') this.#parts.slots.busyLimit.noteOtherKey()
    const run = async (permit?: Permit): Promise<void> => {
      const lane = this.#lane(kind === 'all' ? from : kind)
      // A task that changes lanes must not overtake the keys that already wait in its new lane. A
      // task that needs every slot keeps its lease while it waits, so that no other worker frees
      // all of its own slots for the same job.
      const mustQueue = lane.name !== from && lane.size > 0
      const waitMs = kind === 'all' ? Infinity : mustQueue ? 0 : maxWaitMs
      const slot = reserved ?? (await this.#parts.slots.take(kind, waitMs))
      if (slot) {
        if (this.#isGroup(task)) slot.countAsGroup()
        await this.#runner.run({ ...task, permit }, slot, kind)
        if (permit) this.#limiter.release(permit)
      } else {
        await this.#leaser.release(task.lease)
        if (permit) await this.#limiter.postpone(permit)
        await this.#putBack({ task, lane })
      }
    }
    const runIfPermitted = async (): Promise<void> => {
      const permit = await this.#limiter.take(task)
      if (permit) return await run(permit)
      reserved?.release()
      await this.#leaser.release(task.lease)
    }
    this.#track(this.#limiter.needsPermit(task) ? runIfPermitted() : run(), task.lease.keys[0])
  }

  #isGroup({ jobs }: Task): boolean {
    return spansKeys(jobs) && !definitionOf(this.#parts.app, jobs[0] as QueuedJob).resource
  }

  #slotKindOf({ jobs, lease }: Task, from: LaneName): SlotKind {
    const first = jobs[0] as QueuedJob
    if (mustRunAlone(first)) return 'all'
    if (definitionOf(this.#parts.app, first).effect) return `effect:${first.mutation}`
    if (this.#conflicts.isActive(first.mutation)) return `conflict:${first.mutation}`
    return from === 'busy' || this.#busyKeys.has(lease.keys[0] as string) ? 'busy' : 'fresh'
  }

  #returnToLanes(unstarted: { task: Task; lane: Lane }[]): undefined[] {
    for (const lane of new Set(unstarted.map((it) => it.lane))) {
      const tasks = unstarted.filter((it) => it.lane === lane).map(({ task }) => task)
      lane.putBack(tasks.flatMap(({ lease }) => lease.keys))
      const since = Math.min(...tasks.map(({ jobs }) => (jobs[0] as QueuedJob).seq))
      if (lane.name === 'fresh' || this.#isDraining) this.#requeue(lane, since)
      this.#wake(lane)
    }
    return unstarted.map(() => undefined)
  }

  #onNoSlot(lane: Lane): void {
    this.#parts.slots.serve()
    if (lane.name === 'fresh') this.#requeue(lane, undefined)
    const mutation = /^conflict:(.*)/s.exec(lane.name)?.[1]
    if (mutation !== undefined && !this.#conflicts.isActive(mutation)) this.offer(lane.takeAll())
  }

  #requeue(lane: Lane, since: number | undefined): void {
    lane.isStalled = true
    this.#parts.stores.turns.requeue(lane.takeAll(), since)
  }

  async #waitForLockedKeys(keys: readonly string[]): Promise<void> {
    const start = async (lease: WorkerLease | undefined): Promise<void> => {
      const tasks = lease ? await this.#leaser.plan(lease) : []
      for (const task of tasks) this.#start(task, 'fresh', undefined, maxSlotWaitAfterDirectLeaseMs)
    }
    for (const wait of await this.#directLeaseWaiter.waitFor(keys))
      this.#track(wait.then(start), keys[0])
  }

  #lane(name: LaneName): Lane {
    const lane = this.#lanes.get(name) ?? new Lane(name)
    this.#lanes.set(name, lane)
    return lane
  }

  #track(work: Promise<void>, key?: string): void {
    const tracked: Promise<void> = work
      .catch((error: unknown) => this.#parts.reporter.fault(error, { key }))
      .finally(() => this.#underWay.delete(tracked))
    this.#underWay.add(tracked)
  }
}
