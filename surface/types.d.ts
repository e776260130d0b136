import { Cluster } from 'ioredis';
import type { ExtractTablesWithRelations } from 'drizzle-orm';
import type { FastifyInstance } from 'fastify';
import type { IncomingHttpHeaders } from 'node:http';
import { PgQueryResultHKT } from 'drizzle-orm/pg-core';
import { PgTable } from 'drizzle-orm/pg-core';
import { PgTransaction } from 'drizzle-orm/pg-core';
import postgres from 'postgres';
import type { PostgresJsDatabase } from 'drizzle-orm/postgres-js';
import type { PostgresJsTransaction } from 'drizzle-orm/postgres-js';
import { Redis } from 'ioredis';
import { SQL } from 'drizzle-orm';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { TablesRelationalConfig } from 'drizzle-orm';

declare interface AcquireOptions {
    /** How long to wait for keys that are taken. Defaults to 30 000, but 0 for `tryAcquire`. */
    waitMs?: number | undefined;
    leaseMs?: number | undefined;
    /** With false the lease ends after `leaseMs`. Defaults to true: it is renewed until released. */
    renew?: boolean | undefined;
    /** Ends the wait, with the signal's reason. It has no effect on a lease once granted. */
    signal?: AbortSignal | undefined;
    /** Any number of shared leases hold a key together. Defaults to `'exclusive'`. */
    mode?: 'exclusive' | 'shared' | undefined;
    /** Shares the key with those who give the same number, up to that many at once. */
    permits?: number | undefined;
}

declare interface ApiOptions extends ConnectOptions {
    /** Opens `/admin` and `/metrics`. */
    adminToken?: string | undefined;
    /** Opens `/metrics`, and `/admin` without its actions. */
    adminReadToken?: string | undefined;
    /** The path that a proxy strips, such as `/orders`. Links and `Location` start with it. */
    basePath?: string | undefined;
    /** False drops `/docs` and `/openapi.json`. */
    docs?: boolean | undefined;
    /** How many event streams, WebSockets and long polls may be open. Defaults to 10 000. */
    maxConnections?: number | undefined;
    /** Other origins whose pages may call the API, such as `https://shop.example`, or `*`. */
    allowedOrigins?: readonly string[] | undefined;
    /** The app module's `routes`. */
    routes?(server: FastifyInstance, options: {
        db: Db;
        inturn: Inturn;
    }): Promise<void>;
}

/** What `defineApp` gives. */
declare interface App<Defined extends Mutations = Mutations> extends Readonly<Omit<AppOptions<Defined>, 'migrations'>> {
    readonly kind: 'app';
    /** With absolute paths. */
    readonly migrations: readonly (string | MigrationFolder<string>)[];
}

/** The third argument of `apply`. */
declare interface ApplyContext<Events extends EventSchemas = never> {
    job: JobInfo;
    emit: Emit<Events>;
    submit: SubmitFollowUp;
    /** Adds a row or several, such as ledger lines, if the job commits. */
    insert<Table extends PgTable>(table: Table, rows: Table['$inferInsert'] | readonly Table['$inferInsert'][]): void;
}

declare interface AppOptions<Defined extends Mutations = Mutations> {
    /** By the names that callers submit and that jobs are stored under. */
    mutations: Defined;
    /** A drizzle-kit folder, or several, relative to the module that calls `defineApp`. */
    migrations?: string | URL | MigrationFolder | readonly (string | URL | MigrationFolder)[];
    /** drizzle's, for `tx.query`. */
    schema?: Record<string, unknown>;
    /** drizzle's, for columns that are declared without a name. */
    casing?: 'snake_case' | 'camelCase';
    /** Gives the caller, or nothing for 401. Without it, everyone is one anonymous caller. */
    authenticate?(headers: IncomingHttpHeaders, context: {
        db: Db;
    }): Authenticated | Promise<Authenticated>;
    /**
     * The headers that `authenticate` may take from a STOMP CONNECT frame, beside `authorization`,
     * `cookie`, `login` and `passcode`. Never list one that you trust because a proxy sets it.
     */
    connectHeaders?: readonly string[];
    /** Lets an app without `authenticate` be served beyond loopback, to anyone who can reach it. */
    anonymous?: boolean;
    /** Whether a caller may see a key's events. Without it, no key can be watched over HTTP. */
    canWatch?(key: string, context: {
        caller: Caller;
        db: Db;
    }): boolean | Promise<boolean>;
}

declare type AsJobError<Returned> = Returned extends Refusal<infer Code, infer Detail> ? JobError<Code, Detail extends undefined ? undefined : AsJson<Detail>> : never;

/** What a value becomes on the wire: bigint and Date as strings, nothing as `null`. */
declare type AsJson<Value> = unknown extends Value ? Json : Value extends void ? null : Sent<Value>;

declare type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;

declare type Authenticated = Caller | null | undefined;

declare type Awaitable<Value> = Value | Promise<Value>;

declare const brand: unique symbol;

/** Who sent a job. It is stored with the job as JSON. */
declare type Caller = Register extends {
    caller: infer Who extends {
        id: string | number;
    };
} ? Who : {
    id: string;
    [member: string]: unknown;
};

declare type CancelledJob = JobRecord & {
    status: 'cancelled';
    finishedAt: string;
};

/** The state of one id that jobs have changed, for `save`. */
declare interface Change<State> {
    id: string;
    /** As it was loaded. */
    before: State;
    after: State;
}

/** What is offered both over HTTP and, by `connect`, without it. */
declare interface Client<App extends TypedApp = TypedApp, Options = SubmitOptions, Emitted = EventOf<App>> {
    /** Resolves once the job is recorded. Throws a ProblemError if it is turned down. */
    submit<Name extends NameIn<App>>(name: Name, input: InputOf<App['mutations'][Name]>, options?: Options): Promise<Ticket<OutcomeOf<App['mutations'][Name]>>>;
    /** Submits, and waits for the outcome. */
    call<Name extends NameIn<App>>(name: Name, input: InputOf<App['mutations'][Name]>, options?: Options & WaitOptions & {
        tx?: undefined;
    }): Promise<OutcomeOf<App['mutations'][Name]>>;
    /** Resumes a job that was submitted earlier. */
    ticket<Name extends NameIn<App>>(name: Name, id: string): Ticket<OutcomeOf<App['mutations'][Name]>>;
    /** A key's committed events, each once and in order. */
    watch(key: string, options?: WatchOptions): AsyncIterable<Emitted>;
}

declare type ClientHeaders = Record<string, string> | Headers;

declare interface ClientOptions {
    /** Where the API is, with its prefix if it has one. In a browser it may be relative. */
    url: string | URL;
    /** Sent with every request. A function is called for each try, so it can refresh a token. */
    headers?: ClientHeaders | (() => ClientHeaders | Promise<ClientHeaders>) | undefined;
    /** How long to retry a submit, or the first request of a ticket or watch. Defaults to 30 000. */
    retryForMs?: number | undefined;
}

/** The client for server code, without HTTP or `canWatch`. It connects when it is first used. */
declare function connect<Defined extends Mutations>(options: ConnectOptions<Defined>): Inturn<App<Defined>>;

declare interface ConnectOptions<Defined extends Mutations = Mutations> extends StoreOptions<Defined> {
    /** About how many jobs may stand in one key's line. Defaults to 100 000. */
    maxBacklog?: number | undefined;
}

/** A client of the HTTP API. Give it the app's type, as in `createClient<typeof app>({ url })`. */
declare function createClient<App extends TypedApp = UntypedApp>(options: ClientOptions): HttpClient<App>;

/** Fair, fenced and renewed locks on Redis: the same leases that workers take. */
declare function createLocks(options: LocksOptions): Locks;

/** A URL, or postgres.js options with one. */
declare type DatabaseSource = string | (PoolOptions & {
    url: string;
});

declare class DatabaseUnreachableError extends Error {
    readonly name = "DatabaseUnreachableError";
    constructor(cause: unknown);
}

declare type Db = PostgresJsDatabase<Schema>;

declare type DedupeScope = 'caller' | 'everyone';

/** Gathers mutations under their names. The app module exports the result as its default. */
declare function defineApp<Defined extends Mutations>(options: AppOptions<Defined>): App<Defined>;

declare interface DrainOptions {
    /** Defaults to 10 000. */
    timeoutMs?: number | undefined;
}

/** The refusal that a scope adds to a mutation. */
declare type DuplicateCode<Scope> = Scope extends 'everyone' ? 'duplicate' : never;

declare type EachSendable<Value, TakesStrings> = Value extends Date | bigint ? TakesStrings extends true ? Value : {
    error: 'A Date or a bigint reaches the schema as a string. Let the schema take one.';
} : Value extends string | number | boolean ? Value : {
    [Member in keyof Value]: Sendable<Value[Member]>;
};

/**
 * Defines work outside the database. It holds no transaction while it runs, so it runs at least
 * once. Its outcome, events and follow-ups are stored once.
 */
declare function effect<InputSchema extends StandardSchemaV1, Returned, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller'>(options: EffectOptions<InputSchema, Returned, Events, Internal> & {
    dedupeScope?: Scope;
}): MutationOf<InputSchema, Awaited<Returned>, DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>>;

declare type EffectContext<Events extends EventSchemas = never> = Omit<HandlerContext<Events>, 'tx'>;

declare interface EffectOptions<InputSchema extends StandardSchemaV1 = StandardSchemaV1, Returned = unknown, Events extends EventSchemas = never, Internal extends boolean = boolean> extends Omit<JobOptions<InputSchema, never, Events, Internal>, 'refusals' | 'groupCommit' | 'isolation'> {
    /** Jobs that share a key run one at a time, in order. Without one, the job waits for no other. */
    key?(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[];
    /** May run more than once for a job: give `job.id` to the other side as an idempotency key. */
    run(input: StandardSchemaV1.InferOutput<InputSchema>, context: EffectContext<Events>): Returned;
}

/** Adds an event, which watchers get if the job commits. Without `events`, any type and data go. */
declare type Emit<Schemas extends EventSchemas = never> = [Schemas] extends [never] ? (type: string, data?: unknown, options?: EmitOptions) => void : <Type extends keyof Schemas & string>(type: Type, data: StandardSchemaV1.InferInput<Schemas[Type]>, options?: EmitOptions) => void;

declare interface EmitOptions {
    /** One of the job's keys. Defaults to its first. */
    key?: string | undefined;
}

/** The events that the mutations declare, or any event if none does. */
declare type EventOf<App extends TypedApp> = OrAnyEvent<TypesOf<App['mutations'][NameIn<App>]>['event']>;

/** A schema for each type of event that a mutation emits. */
declare type EventSchemas = Record<string, StandardSchemaV1>;

/** The events as watchers get them. */
declare type EventsFrom<Schemas extends EventSchemas> = [Schemas] extends [never] ? never : {
    [Type in keyof Schemas & string]: KeyEvent<Type, AsJson<StandardSchemaV1.InferOutput<Schemas[Type]>>>;
}[keyof Schemas & string];

declare interface ExclusiveOptions extends AcquireOptions {
    mode?: 'exclusive' | undefined;
    permits?: undefined;
}

/** Why a job ended `failed`. A later version may add codes. */
declare type FailureCode = 'handler_error' | 'timeout' | 'crashed' | 'invalid_input' | 'invalid_result' | 'refusal_not_returned';

/** What `fenced` needs of an exclusive lease from `inturn/locks`. */
declare interface Fenceable extends Grant {
    readonly signal: AbortSignal;
    /** Oldest first, if its keys were not all granted with one fence. */
    readonly grants?: readonly Grant[];
}

/**
 * Guards a transaction as a worker's is guarded. Call it first, and commit before you release.
 *
 * It throws if the lease is lost, or if a later lease on one of its keys has reached Postgres. Once it
 * has returned, a later holder cannot get in beside you: it ends your transaction first.
 */
declare function fenced<Result extends PgQueryResultHKT, Schema extends Record<string, unknown>, Tables extends TablesRelationalConfig>(tx: PgTransaction<Result, Schema, Tables>, lease: Fenceable): Promise<void>;

declare interface FieldError {
    /** A path into the input, such as `nights[2].date`. Empty for the input as a whole. */
    field: string;
    message: string;
}

/** A job that has ended. Its `status` never changes, and says whether it has a `result` or an `error`. */
declare type FinalJob<Result = Json, Refused = JobError> = JobRecord & {
    finishedAt: string;
} & ({
    status: 'committed';
    result: Result;
} | {
    status: 'rejected';
    error: Refused;
} | {
    status: 'failed';
    error: {
        code: FailureCode;
    };
} | {
    status: 'cancelled' | 'expired';
});

declare interface FollowUpOptions {
    /** It joins its lines this long after the commit. */
    delayMs?: number | undefined;
}

/** Tries kept failing for `retryForMs`, or a retry was turned down. `cause` is the last fault. */
declare class GaveUpError extends Error {
    readonly name = "GaveUpError";
    /** After a submit, whose job may exist: submit with this key again to get that job. */
    readonly idempotencyKey: string | undefined;
    constructor(cause: Error, idempotencyKey?: string);
}

declare interface Grant {
    readonly keys: readonly string[];
    readonly fence: number;
    yieldTo(fence: number): Promise<void>;
}

/** The second argument of `run`. */
declare interface HandlerContext<Events extends EventSchemas = never> {
    /** Closes when the job ends: a query that comes later is refused. */
    tx: Transaction;
    /** Aborts on a timeout, a lost lease or a forced shutdown. */
    signal: AbortSignal;
    job: JobInfo;
    emit: Emit<Events>;
    submit: SubmitFollowUp;
}

/** A store is true if it answers, and allows all that a job needs. */
declare interface Health {
    postgres: boolean;
    redis: boolean;
    /** What is wrong with the stores that answer but would not let a job run. Absent if nothing is. */
    problems?: string[];
}

/** What `createClient` gives. It cannot submit internal mutations, but does see their events. */
declare type HttpClient<App extends TypedApp = UntypedApp> = Client<PublicApp<App>, SubmitOptions, EventOf<App>>;

/** What a submit of a mutation takes, as in `InputOf<typeof withdraw>`. */
declare type InputOf<Defined extends TypedMutation> = TypesOf<Defined>['input'];

/** What `connect` gives: the client for server code. */
declare interface Inturn<Served extends App = App, Emitted = EventOf<Served>> extends Client<Served, SubmitOptions_2, Emitted>, AsyncDisposable {
    /** Reads state and the key's last event from one database snapshot, to watch from without a gap. */
    snapshot<State>(key: string, read: (tx: Transaction) => State | Promise<State>): Promise<Snapshot<State>>;
    /** Closes its connections. Jobs that were recorded go on. */
    close(): Promise<void>;
}

export declare namespace inturn {
    export {
        CancelledJob,
        Client,
        EventOf,
        FailureCode,
        FieldError,
        FinalJob,
        InputOf,
        Job,
        JobError,
        JobStatus,
        Json,
        KeyEvent,
        OutcomeOf,
        PendingJob,
        Problem,
        ProblemCode,
        ProblemError,
        Ticket,
        WaitOptions,
        WatchOptions,
        DatabaseSource,
        RedisSource,
        connect,
        Inturn,
        SubmitOptions_2 as SubmitOptions,
        App,
        AppOptions,
        defineApp,
        MigrationFolder,
        Mutations,
        EffectContext,
        EffectOptions,
        effect,
        Emit,
        EmitOptions,
        EventSchemas,
        FollowUpOptions,
        SubmitFollowUp,
        HandlerContext,
        JobInfo,
        Mutation,
        MutationOf,
        MutationOptions,
        mutation,
        Refusal,
        reject,
        Caller,
        Db,
        Register,
        Transaction,
        ApplyContext,
        Change,
        LoadedResourceOptions,
        LoadingJob,
        Resource,
        ResourceId,
        ResourceMutationOptions,
        resource,
        TableResourceOptions,
        ConnectOptions,
        Snapshot,
        MigrateOptions,
        migrate,
        Logger
    }
}

export declare namespace inturn_api {
    export {
        Routes,
        ApiOptions,
        inturnApi,
        inturnApi as default
    }
}

export declare namespace inturn_client {
    export {
        Client,
        SubmitOptions,
        Ticket,
        WaitOptions,
        WatchOptions,
        ClientOptions,
        createClient,
        HttpClient,
        UntypedApp,
        KeyEvent,
        ClientHeaders,
        EventOf,
        InputOf,
        OutcomeOf,
        TypedApp,
        TypedMutation,
        CancelledJob,
        FailureCode,
        FinalJob,
        Job,
        JobError,
        JobStatus,
        Json,
        PendingJob,
        FieldError,
        Problem,
        ProblemCode,
        ProblemError,
        GaveUpError
    }
}

export declare namespace inturn_db {
    export {
        DatabaseUnreachableError,
        NotMigratedError,
        StaleFenceError,
        Fenceable,
        fenced
    }
}

export declare namespace inturn_locks {
    export {
        LeaseLostError,
        LocksClosedError,
        LockTimeoutError,
        RedisUnreachableError,
        TooManyWaitersError,
        LockHolder,
        LockState,
        Lease,
        LeaseGrant,
        SharedLease,
        createLocks,
        Locks,
        LocksOptions,
        AcquireOptions,
        ExclusiveOptions,
        RedisSource
    }
}

export declare namespace inturn_testing {
    export {
        DrainOptions,
        startTestApp,
        TestApp,
        TestAppOptions,
        TestJob
    }
}

export declare namespace inturn_worker {
    export {
        Health,
        startWorker,
        Worker_2 as Worker,
        WorkerOptions_2 as WorkerOptions
    }
}

/** inturn's routes, as a Fastify plugin. It keeps to its own scope, and closes with the server. */
declare function inturnApi(server: FastifyInstance, options: ApiOptions): Promise<void>;

/** One submission of a mutation, as its caller sees it. Times are ISO 8601, in UTC. */
declare type Job<Result = Json, Refused = JobError> = PendingJob | FinalJob<Result, Refused>;

/** Why a job was rejected, or why it failed. */
declare interface JobError<Code extends string = string, Detail = Json | undefined> {
    code: Code;
    detail: Detail;
}

/** The job that a handler is applying. */
declare interface JobInfo {
    /** The same in every attempt. In an operator's retry of an effect, it is the first job's id. */
    id: string;
    /** Counts from 1. */
    attempt: number;
    caller: Caller;
    acceptedAt: Date;
}

/** What every kind of mutation takes. */
declare interface JobOptions<InputSchema extends StandardSchemaV1 = StandardSchemaV1, ConstraintCode extends string = string, Events extends EventSchemas = EventSchemas, Internal extends boolean = boolean> {
    /** Any Standard Schema. It gets the input as JSON, in which a Date or a bigint is a string. */
    input: InputSchema;
    /** A schema for each type of event. It types `emit` and clients' `watch`, and checks the data. */
    events?: Events;
    /** False answers 403. Repeats are checked too. */
    authorize?(input: StandardSchemaV1.InferOutput<InputSchema>, context: {
        caller: Caller;
        db: Db;
    }): Awaitable<boolean>;
    /** A natural idempotency key, such as a webhook's event id. It replaces the caller's. */
    dedupeBy?(input: StandardSchemaV1.InferOutput<InputSchema>): string | number;
    /**
     * Whose submits `dedupeBy` compares, and required with it. With `'everyone'`, another caller's repeat
     * ends as the refusal `duplicate`, and does not show the first caller's result.
     */
    dedupeScope?: DedupeScope;
    /** The same caller and input within this time of the first is a repeat. Not for toggles. */
    dedupeWindowMs?: number;
    /** Reachable only from server code. */
    internal?: Internal;
    /** Defaults to 5, and to 12 for an effect. */
    maxAttempts?: number;
    /** The wait before the second attempt, which doubles each time. Defaults to 100, and to 1 000 for an effect. */
    backoffMs?: number;
    /** For each attempt. Defaults to 30 000. */
    timeoutMs?: number;
    /** With `'pause'`, a job that would fail stays first in line, and its keys wait for an operator. */
    onFailure?: 'continue' | 'pause';
    /** Makes a violated constraint a refusal: `{ constraintName: code }`. */
    refusals?: Record<string, ConstraintCode>;
    /**
     * True lets quick jobs share a transaction, and with it `now()` and row locks. Defaults to false
     * for `mutation`, and to true for a resource's mutations.
     */
    groupCommit?: boolean;
    /**
     * Defaults to repeatable read, or to serializable if the role or the database asks for that. A
     * `table` resource locks its rows as it reads them, and so uses read committed for repeatable read.
     */
    isolation?: 'read committed' | 'repeatable read' | 'serializable';
    /** Raise it when the input changes shape. Defaults to 1. */
    version?: number;
    /** Gives today's input for the JSON of a job that an earlier version accepted. */
    upgrade?(input: unknown, fromVersion: number): Awaitable<StandardSchemaV1.InferInput<InputSchema>>;
}

declare interface JobRecord {
    id: string;
    mutation: string;
    keys: string[];
    /** Runs of the handler that counted. A run that a fault cut short does not. */
    attempts: number;
    acceptedAt: string;
}

declare type JobStatus = Job['status'];

declare type Json = string | number | boolean | null | Json[] | {
    [member: string]: Json;
};

/** Something that a committed job emitted on a key. */
declare interface KeyEvent<Type extends string = string, Data = Json> {
    /** The key's event number: gapless from 1, and never reused. Watch `after` it to resume. */
    id: number;
    type: Type;
    data: Data;
}

declare type Keys = string | readonly string[];

/** Fixed keys, or a function that is called as the method is. */
declare type KeysOfCall<Args extends unknown[], This> = Keys | ((this: This, ...args: Args) => Keys);

/** The exclusive hold on some keys. Its own `fence` and `yieldTo` are those of its newest grant. */
declare interface Lease extends SharedLease, LeaseGrant {
    /** Oldest first. Only a nested `withLock` can have more than one. */
    readonly grants: readonly LeaseGrant[];
}

/** Keys that were granted together, and the fence that vouches for them. */
declare interface LeaseGrant {
    readonly keys: readonly string[];
    /** Higher than that of any earlier grant in the namespace. */
    readonly fence: number;
    /**
     * For a store that has seen the higher `fence`: gives this lease up as lost, and makes later
     * grants exceed that fence. The lease must still be released. Never rejects.
     */
    yieldTo(fence: number): Promise<void>;
}

/** The lease ended without its holder letting go. Someone else may hold its keys by now. */
declare class LeaseLostError extends Error {
    readonly name = "LeaseLostError";
    readonly keys: readonly string[];
    constructor(keys: readonly string[], reason?: string);
}

declare interface LoadedResourceOptions<State extends object = object> {
    /** Keys are `<name>:<id>`. */
    name: string;
    /** The state of each id that exists. Lock what you read if anything else may write it. */
    load(tx: Transaction, ids: string[], jobs: LoadingJob[]): Promise<Map<string, State>>;
    /** Writes what changed, in the transaction that loaded it. */
    save(tx: Transaction, changed: Change<State>[]): Promise<unknown>;
}

/** A job that is about to be applied to what `load` gives. */
declare interface LoadingJob {
    mutation: string;
    ids: string[];
    input: unknown;
    caller: Caller;
}

/** Works as a standard decorator, and under `experimentalDecorators`. */
declare interface LockedDecorator<Args extends unknown[], This> {
    <Method extends AsyncMethod, Self extends This>(method: Method & Suited<Method, Args>, context: ClassMethodDecoratorContext<Self>): Method;
    <Method extends AsyncMethod>(target: This, name: string | symbol, descriptor: TypedPropertyDescriptor<Method> & Suited<Method, Args>): TypedPropertyDescriptor<Method>;
}

declare interface LockHolder extends Party {
    /** Until its lease ends, unless it is renewed. */
    readonly remainingMs: number;
}

/** What `createLocks` gives. */
declare interface Locks extends AsyncDisposable {
    /** Takes all the keys or none, in arrival order. Throws LockTimeoutError after `waitMs`. */
    acquire(keys: Keys, options?: ExclusiveOptions): Promise<Lease>;
    /** With `mode: 'shared'` or `permits`, others may hold the keys too, and there is no fence. */
    acquire(keys: Keys, options?: AcquireOptions): Promise<SharedLease>;
    /** As `acquire`, but gives null instead of a timeout, and by default does not wait. */
    tryAcquire(keys: Keys, options?: ExclusiveOptions): Promise<Lease | null>;
    tryAcquire(keys: Keys, options?: AcquireOptions): Promise<SharedLease | null>;
    /**
     * Holds the keys while `work` runs, re-entering those that an enclosing `withLock` holds.
     * Throws LeaseLostError if the lease was lost before `work` returned.
     */
    withLock<T>(keys: Keys, work: Work<Lease, T>, options?: ExclusiveOptions): Promise<T>;
    withLock<T>(keys: Keys, work: Work<SharedLease, T>, options?: AcquireOptions): Promise<T>;
    /** Decorates an async method, so that each call of it runs inside `withLock`. */
    locked<Args extends unknown[] = [], This = unknown>(keys: KeysOfCall<Args, This>, options?: AcquireOptions): LockedDecorator<Args, NoInfer<This>>;
    /** Who holds the key, for how much longer, and how many wait for it. */
    inspect(key: string): Promise<LockState>;
    /**
     * Takes the key from whoever holds it, and says whether anyone did. They learn of it at their next
     * renewal, and until then only a fence stops them.
     */
    forceRelease(key: string): Promise<boolean>;
    /**
     * Rejects the waiters and aborts the leases, waits up to `leaseMs` for running `withLock` work,
     * then releases what is still held and disconnects.
     */
    close(): Promise<void>;
}

/** The call came after `close()`, or was still waiting then. Nothing is held. */
declare class LocksClosedError extends Error {
    readonly name = "LocksClosedError";
    constructor();
}

declare interface LocksOptions {
    redis: RedisSource;
    /** Clients and workers exclude each other within one namespace. Defaults to `'inturn'`. */
    namespace?: string | undefined;
    /** How long a lease outlives a holder that has died. Defaults to 10 000. */
    leaseMs?: number | undefined;
}

/** A key at one moment. */
declare interface LockState {
    readonly mode: 'free' | 'exclusive' | 'shared';
    /** Of an exclusive holder. */
    readonly fence?: number;
    /** Of holders that asked with `permits`. */
    readonly permits?: number;
    /** The one whose lease ends soonest comes first. */
    readonly holders: readonly LockHolder[];
    readonly waiters: number;
}

/** The keys were still taken when `waitMs` ran out. Nothing is held. */
declare class LockTimeoutError extends Error {
    readonly name = "LockTimeoutError";
    readonly keys: readonly string[];
    readonly waitMs: number;
    constructor(keys: readonly string[], waitMs: number);
}

/** A pino logger fits, and so does Fastify's. */
declare interface Logger {
    debug?: LogMethod;
    info: LogMethod;
    warn: LogMethod;
    error: LogMethod;
}

declare type LogMethod = (fields: object, message: string) => void;

/** Applies inturn's migrations and the app's. Any number of processes may do so at once. */
declare function migrate({ app, database }: MigrateOptions): Promise<{
    applied: string[];
}>;

declare interface MigrateOptions {
    /** Without an app, only inturn's own tables are meant. */
    app?: App | undefined;
    database: DatabaseSource;
}

/** A drizzle-kit folder whose history is not in `drizzle.__drizzle_migrations`. */
declare interface MigrationFolder<Path extends string | URL = string | URL> {
    folder: Path;
    /** drizzle's `migrationsTable`. The default is `__drizzle_migrations`. */
    table?: string | undefined;
    /** drizzle's `migrationsSchema`. The default is `drizzle`. */
    schema?: string | undefined;
}

/** What `mutation`, `effect` and a resource's `mutation` give. List it in `defineApp`. */
declare interface Mutation<Input = unknown, Result = unknown, Refused = unknown, Emits = unknown, Internal extends boolean = boolean> {
    readonly kind: 'mutation';
    /** Carries types to clients, and is never set. */
    readonly '~types'?: {
        input: Input;
        result: Result;
        refused: Refused;
        event: Emits;
        internal: Internal;
    };
}

/** Defines a change that runs as any code, in a drizzle transaction. */
declare function mutation<InputSchema extends StandardSchemaV1, Returned, const ConstraintCode extends string = never, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller'>(options: MutationOptions<InputSchema, Returned, ConstraintCode, Events, Internal> & {
    dedupeScope?: Scope;
}): MutationOf<InputSchema, Awaited<Returned>, ConstraintCode | DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>>;

/** What a definition infers. Exported so that a project that emits declarations can name it. */
declare type MutationOf<InputSchema extends StandardSchemaV1, Returned, ConstraintCode, Events extends EventSchemas, Internal extends boolean> = Mutation<Sendable<StandardSchemaV1.InferInput<InputSchema>>, AsJson<Exclude<Returned, Refusal>>, AsJobError<Returned | (ConstraintCode extends string ? Refusal<ConstraintCode, undefined> : never)>, EventsFrom<Events>, Internal>;

declare interface MutationOptions<InputSchema extends StandardSchemaV1 = StandardSchemaV1, Returned = unknown, ConstraintCode extends string = string, Events extends EventSchemas = never, Internal extends boolean = boolean> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
    /** The resources that the job changes. Jobs that share a key run one at a time, in order. */
    key(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[];
    /** Return a result to commit, return `reject(…)` to refuse, or throw to try again. */
    run(input: StandardSchemaV1.InferOutput<InputSchema>, context: HandlerContext<Events>): Returned;
}

declare type Mutations = Record<string, Mutation>;

declare type NameIn<App extends TypedApp> = keyof App['mutations'] & string;

declare type NotFound = Refusal<'not_found', {
    id: string;
}>;

declare class NotMigratedError extends Error {
    readonly name = "NotMigratedError";
}

declare type OrAnyEvent<Declared> = [Declared] extends [never] ? KeyEvent : unknown extends Declared ? KeyEvent<string, unknown> : Declared;

/** A mutation's job once it has ended, with its result and its refusals typed. */
declare type OutcomeOf<Defined extends TypedMutation> = FinalJob<TypesOf<Defined>['result'], TypesOf<Defined>['refused']>;

/** Who is behind a lease. */
declare interface Party {
    /** An inturn worker that applies the key's jobs, or a caller of `createLocks`. */
    readonly kind: 'worker' | 'direct';
    readonly host: string;
    readonly pid: number;
}

/** A job that is recorded, and has not ended yet. */
declare interface PendingJob extends JobRecord {
    status: 'pending';
    /** While it is delayed: when it joins its lines. */
    dueAt?: string;
    /** It ends `expired` unless it has started by then. */
    expiresAt?: string;
}

declare type PoolOptions = Omit<postgres.Options<Record<string, postgres.PostgresType>>, 'transform'>;

/** An error reply (RFC 9457). */
declare interface Problem {
    status: number;
    code: ProblemCode;
    title: string;
    detail: string;
    errors?: FieldError[];
}

/** Why a request was turned down. A code keeps its meaning, and a later version may add some. */
declare type ProblemCode = keyof typeof statusOfCode;

/** A request that was turned down. Below status 500, nothing was recorded. */
declare class ProblemError extends Error {
    readonly name = "ProblemError";
    readonly code: ProblemCode;
    readonly status: number;
    readonly errors: FieldError[] | undefined;
    constructor(code: ProblemCode, detail: string, options?: {
        errors?: FieldError[];
        cause?: unknown;
    });
    /** The same as `status`, under the name that servers' error handlers read. */
    get statusCode(): number;
}

/** The app as HTTP clients see it: without its internal mutations. */
declare interface PublicApp<App extends TypedApp> {
    readonly mutations: {
        [Name in keyof App['mutations'] as TypesOf<App['mutations'][Name]> extends {
            internal: true;
        } ? never : Name]: App['mutations'][Name];
    };
}

/** A URL, or a function that makes a new ioredis client each time it is called. */
declare type RedisSource = string | (() => Redis | Cluster);

/**
 * Redis gave no answer, so the command may or may not have run.
 * It has no `cause`, since the errors of ioredis can carry the arguments of AUTH.
 */
declare class RedisUnreachableError extends Error {
    readonly name = "RedisUnreachableError";
    constructor(reason: string);
}

declare interface Refusal<Code extends string = string, Detail = unknown> {
    readonly [brand]: true;
    readonly code: Code;
    readonly detail: Detail;
}

/**
 * Augment this to type `tx.query`, `db.query` and the caller:
 *
 *     declare module 'inturn' {
 *       interface Register { schema: typeof schema; caller: { id: string; role: Role } }
 *     }
 */
declare interface Register {
}

/**
 * Refuses a job: return it (or throw it) from a handler, and all that the handler wrote is undone.
 * A refusal that is made but not returned fails the job.
 */
declare function reject<const Code extends string>(code: Code): Refusal<Code, undefined>;

declare function reject<const Code extends string, Detail>(code: Code, detail: Detail): Refusal<Code, Detail>;

/** What `resource` gives. */
declare interface Resource<State> {
    /** Defines a change to this state. An id that does not exist is the refusal `not_found`. */
    mutation<InputSchema extends StandardSchemaV1, const Ids extends ResourceId | readonly ResourceId[], Returned, const ConstraintCode extends string = never, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller'>(options: ResourceMutationOptions<State, InputSchema, Ids, Returned, ConstraintCode, Events, Internal> & {
        dedupeScope?: Scope;
    }): MutationOf<InputSchema, Returned | NotFound, ConstraintCode | DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>>;
}

/**
 * Defines state that jobs change in memory. One transaction loads it, applies a whole backlog and
 * saves it once, which is what makes a hot key fast.
 */
declare function resource<Table extends PgTable>(options: TableResourceOptions<Table>): Resource<Table['$inferSelect']>;

/** Defines state that jobs change in memory, and that you load and save yourself. */
declare function resource<State extends object>(options: LoadedResourceOptions<State>): Resource<State>;

declare type ResourceId = string | number | bigint;

declare interface ResourceMutationOptions<State = object, InputSchema extends StandardSchemaV1 = StandardSchemaV1, Ids extends ResourceId | readonly ResourceId[] = ResourceId | readonly ResourceId[], Returned = unknown, ConstraintCode extends string = string, Events extends EventSchemas = never, Internal extends boolean = boolean> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
    /** One id, which gives `apply` one state; or an array, which gives it an array. */
    on(input: StandardSchemaV1.InferOutput<InputSchema>): Ids;
    /** Changes the state in place, synchronously. Returns, refuses and throws as `run` does. */
    apply(state: StateFor<Ids, State>, input: StandardSchemaV1.InferOutput<InputSchema>, context: ApplyContext<Events>): Returned;
}

/**
 * An app's own routes, mostly for reads: a Fastify plugin. They require `authenticate`, and get
 * `request.caller`, unless a route has `config: { public: true }`. `Routes<typeof app>` types the
 * names, inputs and outcomes of `inturn`.
 */
declare type Routes<Served extends App = App> = (server: FastifyInstance, options: {
    db: Db;
    inturn: Inturn<Served>;
}) => Promise<void>;

declare type Schema = Register extends {
    schema: infer Tables extends Record<string, unknown>;
} ? Tables : Record<string, never>;

/** An input is stored as JSON, so a Date or a bigint passes only where a string does. */
declare type Sendable<Input> = [Input] extends [Json | undefined] ? Input : unknown extends Input ? Input : EachSendable<Input, string extends Input ? true : false>;

declare type Sent<Value> = Value extends bigint ? string : Value extends {
    toJSON(): infer Replacement;
} ? Replacement : Value extends readonly unknown[] ? {
    -readonly [Index in keyof Value]: AsJson<Value[Index]>;
} : Value extends object ? {
    -readonly [Member in keyof Value]: Sent<Value[Member]>;
} : Value;

/** A hold on some keys, until it is released or lost. Others may hold them too, so it has no fence. */
declare interface SharedLease extends AsyncDisposable {
    readonly keys: readonly string[];
    /** Aborts with LeaseLostError, by a local deadline if Redis is silent. Not on release. */
    readonly signal: AbortSignal;
    /**
     * Makes the lease last at least `ms` from now, renewed or not. It never shortens one.
     * Rejects with LeaseLostError if the lease has ended.
     */
    extend(ms: number): Promise<void>;
    /** Never rejects, and never frees another's lease. Calling it twice is fine. */
    release(): Promise<void>;
}

declare interface Snapshot<State> {
    state: State;
    /** The number of the last event that `state` reflects. */
    after: number;
}

/** Postgres knows a later lease on one of the keys. */
declare class StaleFenceError extends Error {
    readonly name = "StaleFenceError";
    readonly knownFence: number;
    constructor(fence: number, knownFence: number);
}

/** Runs an app and a worker in this process, on a database and a Redis namespace of their own. */
declare function startTestApp<Defined extends Mutations>(options: TestAppOptions<Defined>): Promise<TestApp<App<Defined>>>;

/** Applies an app's jobs until it is closed. Refuses a database that is not migrated. */
declare function startWorker(options: WorkerOptions_2): Promise<Worker_2>;

declare type StateFor<Ids, State> = Ids extends readonly unknown[] ? {
    -readonly [Index in keyof Ids]: State;
} : State;

declare const statusOfCode: {
    readonly invalid_json: 400;
    readonly invalid_input: 400;
    readonly invalid_key: 400;
    readonly invalid_idempotency_key: 400;
    readonly invalid_request: 400;
    readonly unauthenticated: 401;
    readonly forbidden: 403;
    readonly not_found: 404;
    readonly unknown_mutation: 404;
    readonly unknown_job: 404;
    readonly method_not_allowed: 405;
    readonly too_late: 409;
    readonly not_retryable: 409;
    readonly events_pruned: 410;
    readonly too_large: 413;
    readonly unsupported_media_type: 415;
    readonly idempotency_key_reused: 422;
    readonly backlog_full: 429;
    readonly too_many_jobs: 429;
    readonly too_many_subscriptions: 429;
    readonly internal_error: 500;
    readonly unavailable: 503;
    readonly overloaded: 503;
};

declare interface StoreOptions<Defined extends Mutations = Mutations> {
    app: App<Defined>;
    database: DatabaseSource;
    /** A URL, or a function that makes a new ioredis client each time it is called. */
    redis: RedisSource;
    /** The prefix of Redis keys. All processes on one database must agree on it. */
    namespace?: string | undefined;
    logger?: Logger | undefined;
}

/**
 * Adds a job that exists only if this one commits, and gives its id. It inherits the caller, and
 * skips `authorize`, `dedupeWindowMs` and the backlog limit.
 */
declare type SubmitFollowUp = <Defined extends Mutation>(definition: Defined, input: InputOf<Defined>, options?: FollowUpOptions) => string;

declare interface SubmitOptions extends WaitOptions, Timing {
    /** Submits with the same key are one job. Without one, each submit is a new job. */
    idempotencyKey?: string | undefined;
}

declare interface SubmitOptions_2 extends SubmitOptions {
    /** Anonymous if left out. `authorize` runs either way. */
    caller?: Caller | undefined;
    /** Your own drizzle transaction, on the same database. The job exists only if that commits. */
    tx?: (UserTransaction & {
        rollback(): never;
    }) | undefined;
}

/** The method, if its arguments suit the function that names its keys. */
declare type Suited<Method extends AsyncMethod, Args extends unknown[]> = ((...args: Args) => void) extends (...args: Parameters<Method>) => void ? unknown : {
    error: 'The key function must take the same arguments as the method.';
};

declare interface TableResourceOptions<Table extends PgTable = PgTable> {
    /** Keys are `<name>:<id>`. */
    name: string;
    /** Its primary key is one column, and is the id. */
    table: Table;
}

declare interface TestApp<Served extends App = App, Emitted = EventOf<Served>> extends Inturn<Served, Emitted> {
    /** For seeding and asserting. */
    db: Db;
    /** Waits until every job has ended but the delayed ones, and skips backoffs. Throws if one cannot end. */
    drain(options?: DrainOptions): Promise<void>;
    /** Drains as if this much time passed for delays, expiries and dedupe windows. Clocks stay as they are. */
    fastForward(ms: number, options?: DrainOptions): Promise<void>;
    /** Lets a paused key go on, as an operator would. */
    resume(key: string): Promise<void>;
    /** What has been emitted on a key so far. */
    events(key: string): Promise<Emitted[]>;
    /** Every job so far, follow-ups included, oldest first. */
    jobs(): Promise<TestJob[]>;
    /** Serves the HTTP API on a free port of loopback, and gives its URL. */
    listen(): Promise<string>;
}

declare interface TestAppOptions<Defined extends Mutations = Mutations> {
    app: App<Defined>;
    /** The app module's `routes`, for `listen`. */
    routes?: Routes<App<NoInfer<Defined>>> | undefined;
    /** The URL of a server to make a database on. Defaults to `INTURN_TEST_POSTGRES_URL`, or a private one. */
    postgres?: string | undefined;
    /** The URL of a server to use a namespace on. Defaults to `INTURN_TEST_REDIS_URL`, or a private one. */
    redis?: string | undefined;
}

/** A job as its caller sees it, and what only operators do. */
declare type TestJob = Job & {
    input: Json;
    /** The message and stack of the last attempt that failed. */
    failure?: string;
};

/** A handle on one recorded job. */
declare interface Ticket<Outcome = FinalJob> {
    /** The job's id. Keep it to resume with `ticket(name, id)`. */
    readonly id: string;
    /** The job existed before this ticket. */
    readonly duplicate: boolean;
    /** The job once it has ended. A refusal or a failure is an outcome, and is not thrown. */
    outcome(options?: WaitOptions): Promise<Outcome>;
    /** Ends the job unapplied, and gives it. Throws the ProblemError `too_late` if it cannot. */
    cancel(options?: WaitOptions): Promise<CancelledJob>;
}

declare interface Timing {
    /** The job joins its lines after this long, and holds nothing up until then. */
    delayMs?: number | undefined;
    /** The job ends `expired` unless it starts within this long of joining its lines. */
    expiresInMs?: number | undefined;
}

/** This client has as many waiting calls as it can serve. Nothing is held. */
declare class TooManyWaitersError extends Error {
    readonly name = "TooManyWaitersError";
    constructor(limit: number);
}

declare type Transaction = PostgresJsTransaction<Schema, ExtractTablesWithRelations<Schema>>;

/** As much of an app as a client needs. It is the constraint for code that suits any app. */
declare interface TypedApp {
    readonly mutations: Record<string, TypedMutation>;
}

/** As much of a mutation as a client needs, so that no server type is named here. */
declare interface TypedMutation<Result = unknown, Refused = unknown, Emits = unknown> {
    readonly kind: 'mutation';
    readonly '~types'?: {
        input: unknown;
        result: Result;
        refused: Refused;
        event: Emits;
    };
}

declare type TypesOf<Defined extends TypedMutation> = NonNullable<Defined['~types']>;

/** Stands in for an app's type: any name and input go, and JSON comes back. */
declare interface UntypedApp {
    mutations: Record<string, TypedMutation<Json, JobError, never>>;
}

/** A drizzle transaction on any Postgres driver. */
declare interface UserTransaction {
    execute(query: SQL): PromiseLike<unknown>;
}

declare interface WaitOptions {
    /** Ends the wait, not the job. */
    signal?: AbortSignal | undefined;
}

declare interface WatchOptions {
    /** The last event that is known, or 0 for all. Without it, the watch starts when iteration does. */
    after?: number | undefined;
    /** Ends the iteration, without an error. */
    signal?: AbortSignal | undefined;
}

declare type Work<Held, T> = (lease: Held) => T | PromiseLike<T>;

declare interface Worker_2 extends AsyncDisposable {
    health(): Promise<Health>;
    /** This worker's metrics, in Prometheus's text format. Resolves even with a store down. */
    metrics(): Promise<string>;
    /** Takes no more work, and lets running jobs finish. After `drainMs` they are undone, at no cost. */
    close(): Promise<void>;
}

declare interface WorkerOptions_2 extends StoreOptions {
    /** How long a dead worker keeps its keys. Defaults to 10 000. */
    leaseMs?: number | undefined;
    /** Keys worked on at once, each on a connection of its own. Defaults to 16. */
    concurrency?: number | undefined;
    /** How long `close` lets running jobs finish. Defaults to 25 000. */
    drainMs?: number | undefined;
    /** How long ended jobs and events are kept. Defaults to 7 days. */
    retentionMs?: number | undefined;
}

export { }
