import { Cluster } from 'ioredis';
import type { Duplex } from 'node:stream';
import { DynamicModule } from '@nestjs/common';
import type { ExtractTablesWithRelations } from 'drizzle-orm';
import type { FactoryProvider } from '@nestjs/common';
import type { FastifyInstance } from 'fastify';
import type { IncomingHttpHeaders } from 'node:http';
import type { IncomingMessage } from 'node:http';
import type { ModuleMetadata } from '@nestjs/common';
import pg from 'pg';
import { PgQueryResultHKT } from 'drizzle-orm/pg-core';
import { PgTable } from 'drizzle-orm/pg-core';
import { PgTransaction } from 'drizzle-orm/pg-core';
import postgres from 'postgres';
import type { PostgresJsDatabase } from 'drizzle-orm/postgres-js';
import type { PostgresJsTransaction } from 'drizzle-orm/postgres-js';
import { Redis } from 'ioredis';
import type { ServerResponse } from 'node:http';
import { SQL } from 'drizzle-orm';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { TablesRelationalConfig } from 'drizzle-orm';

declare interface AcquireOptions {
    /** How long to wait for keys that are taken. Defaults to 30 000, but 0 for `tryAcquire`. */
    waitMs?: number | undefined;
    /** How long the lease lasts without a renewal. Defaults to the client's `leaseMs`. */
    leaseMs?: number | undefined;
    /** By default the lease is renewed until it is released. With false, it ends after `leaseMs`. */
    renew?: boolean | undefined;
    /** Ends the wait, with the signal's reason. It has no effect on a lease once granted. */
    signal?: AbortSignal | undefined;
    /** Any number of shared leases hold a key together. Defaults to `'exclusive'`. */
    mode?: 'exclusive' | 'shared' | undefined;
    /** Lets up to this many leases hold the key together, if they all give the same number. */
    permits?: number | undefined;
}

declare type Allowed<Output extends StandardSchemaV1, Rejects extends RefusalSchemas> = ([Output] extends [never] ? NotRefusal : AllowedResult<StandardSchemaV1.InferInput<Output>>) | ([Rejects] extends [never] ? Refusal : RefusalsFrom<Rejects, 'input'>);

declare type AllowedResult<Result> = unknown extends Result ? NotRefusal : // biome-ignore lint/suspicious/noConfusingVoidType: a handler without a return statement returns void
Result | (undefined extends Result ? void : never);

declare type AnyMethod = (input: never, context: never) => unknown;

/** An open transaction of drizzle, node-postgres or TypeORM, Kysely, Knex or Prisma. */
declare type AnyTransaction = (UserTransaction & {
    rollback(): never;
}) | {
    query(text: string, values: string[]): PromiseLike<unknown>;
} | {
    executeQuery(query: never): PromiseLike<unknown>;
} | {
    raw(text: string, values: string[]): PromiseLike<unknown>;
} | {
    $queryRawUnsafe(text: string, ...values: string[]): PromiseLike<unknown>;
};

declare interface ApiOptions extends ConnectOptions {
    /** Opens `/admin` and `/metrics`. */
    adminToken?: string | undefined;
    /** Opens `/metrics`, and `/admin` without its actions. */
    adminReadToken?: string | undefined;
    /** False drops `/admin`, so that the tokens open only `/metrics`. */
    admin?: boolean | undefined;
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

/** An app, as `defineApp` returns it. */
declare interface App<Defined extends Mutations = Mutations> extends Readonly<Omit<AppOptions<Defined>, 'migrations' | 'schedules'>> {
    readonly kind: 'app';
    readonly schedules?: Readonly<Record<string, StaticSchedule>>;
    /** The migration folders, with absolute paths. */
    readonly migrations: readonly (string | MigrationFolder<string>)[];
}

/** The third argument of `apply`. */
declare interface ApplyContext<Events extends EventSchemas = never> extends ScheduleContext {
    job: JobInfo;
    emit: Emit<Events>;
    submit: SubmitFollowUp;
    /** Inserts one or more rows, such as ledger entries, if the job commits. */
    insert<Table extends PgTable>(table: Table, rows: Table['$inferInsert'] | readonly Table['$inferInsert'][]): void;
}

/**
 * The type of an app whose handlers are methods, as in `AppOf<{ sell: Stock['sell'] }>`. Use it
 * with `Inturn` or `createClient`. `Decorators` optionally gives the type of a method's decorator,
 * which adds what only the options know: the schema's input, `output`, `rejects`, `refusals`,
 * `events` and `internal`.
 */
declare type AppOf<Methods extends {
    [Name in keyof Methods]: AnyMethod;
}, Decorators extends {
    [Name in keyof Methods]?: object;
} = Record<never, never>> = App<{
    [Name in keyof Methods & string]: MutationOfMethod<Methods[Name], Name extends keyof Decorators ? Decorators[Name] : undefined>;
}>;

declare interface AppOptions<Defined extends Mutations = Mutations> {
    /** The app's mutations by name. Callers submit these names, and jobs are stored under them. */
    mutations: Defined;
    /** The app's static schedules by id. Their ticks run as the anonymous caller. */
    schedules?: Record<string, StaticSchedule<NoInfer<Defined>>>;
    /** A drizzle-kit folder, or several, relative to the module that calls `defineApp`. */
    migrations?: string | URL | MigrationFolder | readonly (string | URL | MigrationFolder)[];
    /** Your drizzle schema, which `tx.query` needs. */
    schema?: Record<string, unknown>;
    /** The same as drizzle's `casing`. It applies to columns that are declared without a name. */
    casing?: 'snake_case' | 'camelCase';
    /**
     * Returns the caller of a request, or nothing to answer 401. Without this function, all requests
     * come from one anonymous caller.
     */
    authenticate?(headers: IncomingHttpHeaders, context: {
        db: Db;
    }): Authenticated | Promise<Authenticated>;
    /**
     * Describes the credentials that `authenticate` reads, for `/docs` and generated clients. It
     * checks nothing. The default is a bearer token.
     */
    securityScheme?: SecurityScheme;
    /**
     * The headers that `authenticate` may take from a STOMP CONNECT frame, beside `authorization`,
     * `cookie`, `login` and `passcode`. Never list one that you trust because a proxy sets it.
     */
    connectHeaders?: readonly string[];
    /**
     * Set this to serve an app without `authenticate` on an address other than loopback. Anyone who
     * can reach the address can then use the app.
     */
    anonymous?: boolean;
    /**
     * Limits how many jobs each caller may submit, of all mutations together. A mutation's own
     * `submitLimit` applies as well.
     */
    submitLimit?: SubmitLimit;
    /**
     * Decides whether a caller may see a key's events. Without this function, no key can be watched
     * over HTTP.
     */
    canWatch?(key: string, context: {
        caller: Caller;
        db: Db;
    }): boolean | Promise<boolean>;
}

declare type AsJobError<Returned> = Returned extends Refusal<infer Code, infer Detail> ? JobError<Code, Detail extends void ? undefined : AsJson<Detail>> : never;

/**
 * The type of a value after it is sent as JSON. Bigints and Dates become strings, and `undefined`
 * becomes `null`.
 */
declare type AsJson<Value> = unknown extends Value ? Json : Value extends void ? null : Sent<Value>;

declare type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;

declare type Authenticated = Caller | null | undefined;

declare type Awaitable<Value> = Value | Promise<Value>;

declare const brand: unique symbol;

/** The caller who submitted a job. It is stored with the job as JSON. */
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

/** The state of one id that jobs have changed. `save` receives a list of these. */
declare interface Change<State> {
    id: string;
    /** The state as it was loaded. */
    before: State;
    after: State;
}

/** Causes a type error unless the key function accepts the method's arguments. */
declare type CheckArguments<Method extends AsyncMethod, Args extends unknown[]> = ((...args: Args) => void) extends (...args: Parameters<Method>) => void ? unknown : {
    error: 'The key function must take the same arguments as the method.';
};

/** The methods that the HTTP client and the client from `connect` have in common. */
declare interface Client<App extends TypedApp = TypedApp, Options = SubmitOptions, Emitted = EventOf<App>> {
    /**
     * Submits a job, and resolves once it is recorded. Throws a ProblemError if it is not accepted.
     */
    submit<Name extends NameIn<App>>(name: Name, input: InputOf<App['mutations'][Name]>, options?: Options): Promise<Ticket<OutcomeOf<App['mutations'][Name]>>>;
    /** Submits a job, and waits for its outcome. */
    call<Name extends NameIn<App>>(name: Name, input: InputOf<App['mutations'][Name]>, options?: Options & WaitOptions & {
        tx?: undefined;
    }): Promise<OutcomeOf<App['mutations'][Name]>>;
    /** Returns a ticket for a job that was submitted earlier. */
    ticket<Name extends NameIn<App>>(name: Name, id: string): Ticket<OutcomeOf<App['mutations'][Name]>>;
    /** Yields a key's committed events in order, each exactly once and with the id of its job. */
    watch(key: string, options: WatchOptions & {
        withJobId: true;
    }): AsyncIterable<WithJobId<Emitted>>;
    /** Yields a key's committed events in order, each exactly once. */
    watch(key: string, options?: WatchOptions): AsyncIterable<Emitted>;
}

declare type ClientHeaders = Record<string, string> | Headers;

declare interface ClientOptions {
    /**
     * The API's base URL, including its path prefix if it has one. In a browser it may be relative.
     */
    url: string | URL;
    /**
     * These headers are sent with every request. A function is called before each attempt, so it can
     * refresh a token.
     */
    headers?: ClientHeaders | (() => ClientHeaders | Promise<ClientHeaders>) | undefined;
    /** How long to retry a submit, or the first request of a ticket or watch. Defaults to 30 000. */
    retryForMs?: number | undefined;
}

/**
 * Creates a client for server code. It uses the stores directly instead of HTTP, and does not check
 * `canWatch`. It connects when it is first used.
 */
declare function connect<Defined extends Mutations>(options: ConnectOptions<Defined>): Inturn<App<Defined>>;

declare interface ConnectOptions<Defined extends Mutations = Mutations> extends StoreOptions<Defined> {
    /** The approximate limit on the number of jobs in one key's line. Defaults to 100 000. */
    maxBacklog?: number | undefined;
}

/**
 * Creates a client of the HTTP API. Pass the app's type, as in `createClient<typeof app>({ url })`.
 */
declare function createClient<App extends TypedApp = UntypedApp>(options: ClientOptions): HttpClient<App>;

/** Connects to the stores, and returns the API as functions that any server can call. */
declare function createHandler<HostRequest = IncomingMessage | Request>(options: HandlerOptions<HostRequest>): Promise<Handler>;

/** Creates a client for fair, fenced and renewed locks on Redis. Workers take the same locks. */
declare function createLocks(options: LocksOptions): Locks;

/** A database is given as a URL, or as postgres.js options that include a URL. */
declare type DatabaseSource = string | (PoolOptions & {
    url: string;
});

declare class DatabaseUnreachableError extends Error {
    readonly name = "DatabaseUnreachableError";
    constructor(cause: unknown);
}

declare type Db = PostgresJsDatabase<Schema>;

/** A method whose results fit `output`, and whose refusals fit `rejects`. */
declare type DeclaredMethod<Output extends StandardSchemaV1, Rejects extends RefusalSchemas> = Declaring<'run', Output, Rejects> extends {
    run: infer Method;
} ? Method : unknown;

/**
 * Infers `output` and `rejects` from a definition's options, and holds its handler to them. It asks
 * nothing of a handler that has neither.
 */
declare type Declaring<Handler extends 'run' | 'apply', Output extends StandardSchemaV1, Rejects extends RefusalSchemas> = {
    output?: Output;
    rejects?: Rejects;
} & ([Output | Rejects] extends [never] ? unknown : Record<Handler, (...given: never[]) => Returnable<Handler, Allowed<NoInfer<Output>, NoInfer<Rejects>>>>);

declare type DedupeScope = 'caller' | 'everyone';

/** A new row is inferred as a constant, which keeps an enum's value but makes arrays readonly. */
declare type DeepReadonly<Value> = unknown extends Value ? Value : {
    readonly [Member in keyof Value]: DeepReadonly<Value[Member]>;
};

/** Defines an app from its mutations. Make the result the default export of the app module. */
declare function defineApp<Defined extends Mutations>(options: AppOptions<Defined>): App<Defined>;

declare interface DrainOptions {
    /** Defaults to 10 000. */
    timeoutMs?: number | undefined;
}

/** The refusal code that a `dedupeScope` adds to a mutation's type. */
declare type DuplicateCode<Scope> = Scope extends 'everyone' ? 'duplicate' : never;

declare type EachSendable<Value, TakesStrings> = Value extends Date | bigint ? TakesStrings extends true ? Value : {
    error: 'A Date or a bigint reaches the schema as a string. Let the schema take one.';
} : Value extends string | number | boolean ? Value : {
    [Member in keyof Value]: Sendable<Value[Member]>;
};

/** Makes a provider's method the handler of an effect. It takes the options of `effect()`. */
declare function Effect<InputSchema extends StandardSchemaV1, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller', Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never>(options: Omit<EffectOptions<InputSchema, unknown, Events, Internal>, 'run'> & MethodOnEnd<StandardSchemaV1.InferOutput<InputSchema>> & Named & {
    dedupeScope?: Scope;
    output?: Output;
    rejects?: Rejects;
}): HandlerDecorator<InputSchema, EffectMethodContext<Events>, DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>, NoInfer<Output>, NoInfer<Rejects>>;

/**
 * Defines work outside the database. An effect holds no transaction while it runs, so it runs at
 * least once and may run again. Its outcome, events and follow-ups are stored exactly once.
 */
declare function effect<InputSchema extends StandardSchemaV1, Returned, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller', Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never>(options: EffectOptions<InputSchema, Returned, Events, Internal> & {
    dedupeScope?: Scope;
} & Declaring<'run', Output, Rejects> & WithOnEnd<InputSchema, MutationOf<InputSchema, Awaited<Returned>, never, never, false, Output, Rejects>>): MutationOf<InputSchema, Awaited<Returned>, DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>, NoInfer<Output>, NoInfer<Rejects>>;

declare type EffectContext<Events extends EventSchemas = never> = Omit<HandlerContext<Events>, 'tx'>;

/** The second argument of an `@Effect` method. */
declare type EffectMethodContext<Events extends EventSchemas = never> = Omit<MutationMethodContext<Events>, 'tx'>;

declare interface EffectOptions<InputSchema extends StandardSchemaV1 = StandardSchemaV1, Returned = unknown, Events extends EventSchemas = never, Internal extends boolean = boolean> extends Omit<JobOptions<InputSchema, never, Events, Internal>, 'refusals' | 'groupCommit' | 'isolation'> {
    /**
     * Returns the job's keys. Jobs that share a key run one at a time, in order. Without a key, the
     * job waits for no other job.
     */
    key?(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[];
    /**
     * Does the work. It may run more than once for a job, so pass `job.id` to the external service as
     * an idempotency key.
     */
    run(input: StandardSchemaV1.InferOutput<InputSchema>, context: EffectContext<Events>): Returned;
}

/**
 * Emits an event, which watchers receive if the job commits. Without the `events` option, any type
 * and data are allowed.
 */
declare type Emit<Schemas extends EventSchemas = never> = [Schemas] extends [never] ? (type: string, data?: unknown, options?: EmitOptions) => void : <Type extends keyof Schemas & string>(type: Type, data: StandardSchemaV1.InferInput<Schemas[Type]>, options?: EmitOptions) => void;

declare interface EmitOptions {
    /** The key to emit the event on. It must be one of the job's keys, and defaults to the first. */
    key?: string | undefined;
}

/**
 * The events that the app's mutations declare. If none declares any, this type allows any event.
 */
declare type EventOf<App extends TypedApp> = OrAnyEvent<TypesOf<App['mutations'][NameIn<App>]>['event']>;

/** A schema for each type of event that a mutation emits. */
declare type EventSchemas = Record<string, StandardSchemaV1>;

/** The declared events, as watchers receive them. */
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
    /**
     * The lease's grants, oldest first. It is set if the keys were not all granted with one fence.
     */
    readonly grants?: readonly Grant[];
}

/**
 * Guards a transaction in the way that a worker's is guarded. Call it first in the transaction, and
 * commit before you release the lease.
 *
 * It throws if the lease is lost, or if a later lease on one of its keys has reached Postgres. Once
 * it has returned, a later holder cannot write at the same time as you, because it ends your
 * transaction first.
 */
declare function fenced<Result extends PgQueryResultHKT, Schema extends Record<string, unknown>, Tables extends TablesRelationalConfig>(tx: PgTransaction<Result, Schema, Tables>, lease: Fenceable): Promise<void>;

declare interface FieldError {
    /**
     * A path into the input, such as `nights[2].date`. It is empty if the error concerns the whole
     * input.
     */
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
    /** The follow-up joins its lines this long after the commit. */
    delayMs?: number | undefined;
    /** The follow-up joins its lines at this time. Text must be an RFC 3339 time with an offset. */
    runAt?: Date | string | undefined;
}

/**
 * Thrown when a request kept failing for `retryForMs`, or when the API refused a retry. `cause` is
 * the last error.
 */
declare class GaveUpError extends Error {
    readonly name = "GaveUpError";
    /**
     * This is set after a submit, whose job may exist. Submit again with this key to get that job.
     */
    readonly idempotencyKey: string | undefined;
    constructor(cause: Error, idempotencyKey?: string);
}

declare interface Grant {
    readonly keys: readonly string[];
    readonly fence: number;
    yieldTo(fence: number): Promise<void>;
}

/** inturn's routes, for a server of your own. The functions need no `this`. */
declare interface Handler extends AsyncDisposable {
    /**
     * A `node:http` request listener, and Express middleware. A request that matches no route goes to
     * `next`, or is answered with 404 if there is none.
     */
    node(request: IncomingMessage, response: ServerResponse, next?: () => void): void;
    /** Answers a request of the Fetch API. The response's body streams. */
    fetch(request: Request): Promise<Response>;
    /** An `upgrade` listener that serves STOMP. Returns false if the request is left to the host. */
    upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean;
    /** Answers long polls, ends streams and WebSockets, and closes the connections to the stores. */
    close(): Promise<void>;
}

/** The second argument of `run`. */
declare interface HandlerContext<Events extends EventSchemas = never> extends ScheduleContext {
    /** The job's transaction. It closes when the job ends, and refuses any later query. */
    tx: Transaction;
    /** This signal aborts on a timeout, a lost lease or a forced shutdown. */
    signal: AbortSignal;
    job: JobInfo;
    emit: Emit<Events>;
    submit: SubmitFollowUp;
}

/**
 * What `Mutation()` and `Effect()` return. It accepts a method that takes the schema's output, and
 * returns what `output` and `rejects` allow.
 */
declare interface HandlerDecorator<InputSchema extends StandardSchemaV1, Context, Code, Events extends EventSchemas, Internal extends boolean, Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never> {
    <Method extends ((input: StandardSchemaV1.InferOutput<InputSchema>, context: Context) => unknown) & DeclaredMethod<Output, Rejects>>(target: object, name: string, descriptor: TypedPropertyDescriptor<Method>): void;
    /** This member only carries types to `AppOf`. It is never set at run time. */
    readonly '~types'?: {
        input: InputSchema;
        code: Code;
        events: Events;
        internal: Internal;
        output: Output;
        rejects: Rejects;
    };
}

/** `HostRequest` is the type of your server's requests, such as Express's `Request`. */
declare interface HandlerOptions<HostRequest = IncomingMessage | Request> extends ApiOptions {
    /** The path under which the routes are served, such as `/inturn`. */
    prefix?: string | undefined;
    /**
     * Replaces the app's `authenticate`. It also gets the request that was given to the handler, with
     * whatever your middleware put on it. `request` is undefined for a WebSocket from an origin that
     * only `*` allows, because that page may not use the user's cookies.
     */
    authenticate?(headers: IncomingHttpHeaders, context: {
        db: Db;
        request: HostRequest | undefined;
    }): Caller | null | undefined | Promise<Caller | null | undefined>;
}

/** A store's member is true if the store answers and allows everything that a job needs. */
declare interface Health {
    postgres: boolean;
    redis: boolean;
    /**
     * The problems of stores that answer but would not let a job run. It is absent if there are none.
     */
    problems?: string[];
}

/**
 * The client that `createClient` returns. It cannot submit internal mutations, but it does see
 * their events.
 */
declare type HttpClient<App extends TypedApp = UntypedApp> = Client<PublicApp<App>, SubmitOptions, EventOf<App>>;

/** drizzle's types show a primary key only if it is declared on its column. */
declare type IdField<Table extends PgTable> = {
    [Field in keyof Table['_']['columns']]: Table['_']['columns'][Field]['_']['isPrimaryKey'] extends true ? Field : never;
}[keyof Table['_']['columns']];

declare type IdOf<Table extends PgTable> = [IdField<Table>] extends [never] ? ResourceId : Table['_']['columns'][IdField<Table>]['_']['data'];

/** Injects the client that `connect` returns. Give it the type `Inturn<AppOf<…>>`. */
declare function InjectInturn(): PropertyDecorator & ParameterDecorator;

/** The input type of a mutation, as in `InputOf<typeof withdraw>`. */
declare type InputOf<Defined extends TypedMutation> = TypesOf<Defined>['input'];

/** The injection token of the client. Nest prints it if the module is missing. */
declare const INTURN = "Inturn, which InturnModule.forRoot() provides";

/** The client for server code, which `connect` returns. */
declare interface Inturn<Served extends App = App, Emitted = EventOf<Served>> extends Client<Served, SubmitOptions_2, Emitted>, AsyncDisposable {
    /**
     * Reads your state and the number of the key's last event from one database snapshot, so that a
     * watch can continue from that state without a gap.
     */
    snapshot<State>(key: string, read: (tx: Transaction) => State | Promise<State>): Promise<Snapshot<State>>;
    /** Creates a schedule, or replaces the one with this id. Throws a ProblemError if it is refused. */
    schedule<Name extends keyof Served['mutations'] & string>(id: string, name: Name, input: InputOf<Served['mutations'][Name]>, options: ScheduleOptions): Promise<void>;
    /** Removes a schedule, if it exists. A tick that is already a job still runs. */
    unschedule(id: string, options?: Pick<ScheduleOptions, 'tx'>): Promise<void>;
    /** Closes the client's connections. Jobs that were already recorded still run. */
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
        WithJobId,
        DatabaseSource,
        RedisSource,
        connect,
        Inturn,
        ScheduleOptions,
        SubmitOptions_2 as SubmitOptions,
        App,
        AppOptions,
        defineApp,
        MigrationFolder,
        Mutations,
        SecurityScheme,
        EffectContext,
        EffectOptions,
        effect,
        Emit,
        EmitOptions,
        EventSchemas,
        Limit,
        FollowUpOptions,
        OnEndContext,
        ScheduleContext,
        SubmitFollowUp,
        HandlerContext,
        JobInfo,
        Mutation,
        MutationOf,
        MutationOptions,
        mutation,
        SubmitLimit,
        RefusalSchemas,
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
        retryAfter,
        ScheduleTiming,
        StaticSchedule,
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
        createHandler,
        Handler,
        HandlerOptions,
        ApiOptions,
        inturnApi,
        inturnApi as default
    }
}

export declare namespace inturn_client {
    export {
        Client,
        EventOf,
        InputOf,
        OutcomeOf,
        SubmitOptions,
        Ticket,
        TypedApp,
        TypedMutation,
        WaitOptions,
        WatchOptions,
        ClientOptions,
        createClient,
        HttpClient,
        UntypedApp,
        ClientHeaders,
        GaveUpError,
        CancelledJob,
        FailureCode,
        FinalJob,
        Job,
        JobError,
        JobStatus,
        Json,
        KeyEvent,
        PendingJob,
        WithJobId,
        FieldError,
        Problem,
        ProblemCode,
        ProblemError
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
        Lease,
        LeaseGrant,
        LockHolder,
        LockState,
        SharedLease,
        createLocks,
        Locks,
        LocksOptions,
        AcquireOptions,
        ExclusiveOptions,
        RedisSource
    }
}

export declare namespace inturn_nest {
    export {
        Effect,
        Mutation_2 as Mutation,
        Locked,
        INTURN,
        InjectInturn,
        InturnModule,
        InturnModuleAsyncOptions,
        InturnModuleOptions,
        AppOf,
        EffectMethodContext,
        HandlerDecorator,
        MutationMethodContext,
        ScheduleMethod,
        SubmitMethod
    }
}

export declare namespace inturn_pg {
    export {
        joinedDriver,
        joinJobs,
        outsideJob,
        joinPrisma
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

/** Runs the application's `@Mutation` and `@Effect` methods. Import it once, in the root module. */
declare class InturnModule {
    static forRoot(options: InturnModuleOptions): DynamicModule;
    static forRootAsync(options: InturnModuleAsyncOptions): DynamicModule;
}

declare interface InturnModuleAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
    inject?: FactoryProvider['inject'];
    useFactory(...injected: never[]): InturnModuleOptions | Promise<InturnModuleOptions>;
}

declare interface InturnModuleOptions extends Omit<ConnectOptions, 'app'> {
    /**
     * The options of `defineApp`. Its `mutations` are served beside the decorated methods, and its
     * `migrations` are relative to the working directory.
     */
    app?: Partial<AppOptions> | undefined;
    /** If true, the application migrates the database as it starts. Defaults to false. */
    migrate?: boolean | undefined;
    /** The options of `startWorker`, or false for a process that runs no jobs. Defaults to true. */
    worker?: boolean | Omit<WorkerOptions_2, keyof ConnectOptions> | undefined;
    /** Serves inturn's HTTP API under `prefix`, with the options of `createHandler`. */
    api?: false | (Omit<HandlerOptions, keyof ConnectOptions> & {
        prefix: string;
    }) | undefined;
}

/** One submission of a mutation, as its caller sees it. Times are ISO 8601, in UTC. */
declare type Job<Result = Json, Refused = JobError> = PendingJob | FinalJob<Result, Refused>;

/** Why a job was rejected, or why it failed. */
declare interface JobError<Code extends string = string, Detail = Json | undefined> {
    code: Code;
    detail: Detail;
}

/** The job that a handler is applying. */
declare interface JobInfo {
    /**
     * The id is the same in every attempt. When an operator retries an effect, it is the original
     * job's id.
     */
    id: string;
    /** The number of this attempt, starting at 1. */
    attempt: number;
    caller: Caller;
    acceptedAt: Date;
    /**
     * When the job was due, however late it runs: the time of a schedule's tick, the end of a delay,
     * or else `acceptedAt`.
     */
    dueAt: Date;
}

/** The options that every kind of mutation takes. */
declare interface JobOptions<InputSchema extends StandardSchemaV1 = StandardSchemaV1, ConstraintCode extends string = string, Events extends EventSchemas = EventSchemas, Internal extends boolean = boolean> {
    /**
     * The input's schema, which may be any Standard Schema. It receives the input as JSON, in which a
     * Date or a bigint is a string.
     */
    input: InputSchema;
    /**
     * The result's schema, which must be synchronous. It parses what the handler returns, and callers
     * receive the parsed value as JSON. A result that does not fit fails the job.
     */
    output?: StandardSchemaV1;
    /**
     * Every code that the handler refuses with, and a synchronous schema for its detail. Use
     * `z.undefined()` for a refusal without one. Any other refusal fails the job.
     */
    rejects?: RefusalSchemas;
    /**
     * A schema for each type of event. The schemas check the events' data, and give `emit` and the
     * clients' `watch` their types.
     */
    events?: Events;
    /**
     * Decides whether the caller may submit this input. Returning false answers 403. It is also
     * called for repeats.
     */
    authorize?(input: StandardSchemaV1.InferOutput<InputSchema>, context: {
        caller: Caller;
        db: Db;
    }): Awaitable<boolean>;
    /**
     * Returns a natural idempotency key, such as a webhook's event id, which replaces the caller's
     * key.
     */
    dedupeBy?(input: StandardSchemaV1.InferOutput<InputSchema>): string | number;
    /**
     * Chooses whose submits `dedupeBy` compares, and is required with `dedupeBy`. With `'everyone'`,
     * a repeat from another caller ends as the refusal `duplicate`, and does not show the first
     * caller's result.
     */
    dedupeScope?: DedupeScope;
    /**
     * A submit with the same caller and input within this time of the first counts as a repeat. Do
     * not use it for toggles, where the same input twice is intended.
     */
    dedupeWindowMs?: number;
    /**
     * Limits how many jobs of this mutation each caller may submit, across all processes. Further
     * submits get 429 `rate_limited`. Repeats do not count, and are never refused.
     */
    submitLimit?: SubmitLimit;
    /** If true, only server code can submit the mutation. */
    internal?: Internal;
    /** How many times a job is attempted. Defaults to 5, and to 12 for an effect. */
    maxAttempts?: number;
    /**
     * The wait before the second attempt. It doubles for each later attempt. Defaults to 100, and to
     * 1 000 for an effect.
     */
    backoffMs?: number;
    /** The time limit of each attempt. Defaults to 30 000. */
    timeoutMs?: number;
    /**
     * With `'pause'`, a job that would fail stays first in line, and its keys are paused until an
     * operator acts.
     */
    onFailure?: 'continue' | 'pause';
    /**
     * Limits how many jobs run at once, or how many start in a period, across all workers. A job over
     * the limit keeps its place in line, holds no slot and spends no attempt.
     */
    limit?: Limit<StandardSchemaV1.InferOutput<InputSchema>>;
    /** Turns constraint violations into refusals. Write it as `{ constraintName: code }`. */
    refusals?: Record<string, ConstraintCode>;
    /**
     * If true, quick jobs may share a transaction, and therefore also `now()` and row locks. Defaults
     * to false for `mutation`, and to true for a resource's mutations.
     */
    groupCommit?: boolean;
    /**
     * The transaction's isolation level. Defaults to repeatable read, or to serializable if the role
     * or the database asks for that. A `table` resource locks its rows as it reads them, so it uses
     * read committed in place of repeatable read.
     */
    isolation?: 'read committed' | 'repeatable read' | 'serializable';
    /** The version of the input. Raise it when the input changes shape. Defaults to 1. */
    version?: number;
    /** Converts the JSON input of a job that an earlier version accepted into the current input. */
    upgrade?(input: unknown, fromVersion: number): Awaitable<StandardSchemaV1.InferInput<InputSchema>>;
}

declare interface JobRecord {
    id: string;
    mutation: string;
    keys: string[];
    /**
     * The number of times that the handler ran. A run that an infrastructure fault interrupted is not
     * counted.
     */
    attempts: number;
    acceptedAt: string;
}

declare type JobStatus = Job['status'];

/** Stands in for the `pg` module where a library creates its own pool, as TypeORM does. */
declare const joinedDriver: Omit<typeof pg, 'native'>;

/**
 * Returns a pool whose queries run in the job's transaction when a handler makes them. Anywhere
 * else they go to the given pool, which itself is not changed.
 */
declare function joinJobs<Pool extends pg.Pool>(pool: Pool): Pool;

/**
 * Makes a new PrismaClient keep each job's queries apart from all others, and returns it. Its
 * adapter must be a `PrismaPg` on a pool from `joinJobs`.
 */
declare function joinPrisma<Client extends {
    $connect(): unknown;
}>(client: Client): Client;

declare type Json = string | number | boolean | null | Json[] | {
    [member: string]: Json;
};

/** An event that a committed job emitted on a key. */
declare interface KeyEvent<Type extends string = string, Data = Json> {
    /**
     * The event's number within its key. Numbers start at 1, have no gaps and are never reused. Pass
     * one as `after` to resume a watch.
     */
    id: number;
    type: Type;
    data: Data;
}

declare type Keys = string | readonly string[];

/** Fixed keys, or a function that is called with the method's arguments and `this`. */
declare type KeysOfCall<Args extends unknown[], This> = Keys | ((this: This, ...args: Args) => Keys);

/** An exclusive hold on some keys. Its own `fence` and `yieldTo` are those of its newest grant. */
declare interface Lease extends SharedLease, LeaseGrant {
    /** The grants, oldest first. Only a nested `withLock` can have more than one. */
    readonly grants: readonly LeaseGrant[];
}

/** Keys that were granted together, and the fence that protects them. */
declare interface LeaseGrant {
    readonly keys: readonly string[];
    /** The fence is higher than that of any earlier grant in the namespace. */
    readonly fence: number;
    /**
     * Call this when your store has seen the higher `fence`. It marks this lease as lost, and makes later
     * grants exceed that fence. The lease must still be released. It never rejects.
     */
    yieldTo(fence: number): Promise<void>;
}

/** The lease ended before its holder released it. Someone else may hold its keys by now. */
declare class LeaseLostError extends Error {
    readonly name = "LeaseLostError";
    readonly keys: readonly string[];
    constructor(keys: readonly string[], reason?: string);
}

/** Limits how many of a mutation's jobs run, across all workers. */
declare interface Limit<Input = unknown> {
    /** The most handlers that may run at once. */
    concurrency?: number | undefined;
    /** At most `max` runs start in any `perMs` milliseconds. Each retry counts as a run. */
    rate?: {
        max: number;
        perMs: number;
    } | undefined;
    /** Gives each value a limit of its own, such as one for each tenant. It must be synchronous. */
    by?(input: Input, context: {
        caller: Caller;
    }): string | number | bigint;
}

declare interface LoadedResourceOptions<State extends object = object> {
    /** The resource's name. Its keys have the form `<name>:<id>`. */
    name: string;
    /**
     * Returns the state of each id that exists. Lock the rows that you read if anything else may
     * write them.
     */
    load(tx: Transaction, ids: string[], jobs: LoadingJob[]): Promise<Map<string, State>>;
    /** Writes the changed states, in the transaction that loaded them. */
    save(tx: Transaction, changed: Change<State>[]): Promise<unknown>;
}

/** A job that is about to be applied to the state that `load` returns. */
declare interface LoadingJob {
    mutation: string;
    ids: string[];
    input: unknown;
    caller: Caller;
}

/**
 * Runs each call of an async method while it holds a lock on the keys. It takes the arguments of
 * `locks.locked()`, and uses the Redis and the namespace of `InturnModule`.
 */
declare function Locked<Args extends unknown[] = [], This = unknown>(keys: KeysOfCall<Args, This>, options?: AcquireOptions): LockedDecorator<Args, NoInfer<This>>;

/** It works as a standard decorator, and under `experimentalDecorators`. */
declare interface LockedDecorator<Args extends unknown[], This> {
    <Method extends AsyncMethod, Self extends This>(method: Method & CheckArguments<Method, Args>, context: ClassMethodDecoratorContext<Self>): Method;
    <Method extends AsyncMethod>(target: This, name: string | symbol, descriptor: TypedPropertyDescriptor<Method> & CheckArguments<Method, Args>): TypedPropertyDescriptor<Method>;
}

declare interface LockHolder {
    /** The holder is an inturn worker that runs the key's jobs, or a caller of `createLocks`. */
    readonly kind: 'worker' | 'direct';
    readonly host: string;
    readonly pid: number;
    /** The time until its lease ends, unless it is renewed. */
    readonly remainingMs: number;
}

/** The lock client that `createLocks` returns. */
declare interface Locks extends AsyncDisposable {
    /** Takes all the keys or none, in arrival order. Throws LockTimeoutError after `waitMs`. */
    acquire(keys: Keys, options?: ExclusiveOptions): Promise<Lease>;
    /** With `mode: 'shared'` or `permits`, others may hold the keys too, and there is no fence. */
    acquire(keys: Keys, options?: AcquireOptions): Promise<SharedLease>;
    /** Works like `acquire`, but returns null instead of timing out, and by default does not wait. */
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
    /** Returns who holds the key, for how much longer, and how many wait for it. */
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

/** The state of a key at one moment. */
declare interface LockState {
    readonly mode: 'free' | 'exclusive' | 'shared';
    /** The holder's fence, if the key is held exclusively. */
    readonly fence?: number;
    /** The limit on holders, if they asked with `permits`. */
    readonly permits?: number;
    /** The holder whose lease ends soonest comes first. */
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

/** The logger that inturn writes to. A pino logger and Fastify's logger both fit this type. */
declare interface Logger {
    debug?: LogMethod;
    info: LogMethod;
    warn: LogMethod;
    error: LogMethod;
}

declare type LogMethod = (fields: object, message: string) => void;

/** The decorators' option `onEnd`, whose `submit` also takes a decorated method. */
declare interface MethodOnEnd<Input> {
    onEnd?(job: FinalJob, context: Omit<OnEndContext<Input>, 'submit'> & {
        submit: SubmitFollowUp & SubmitMethod;
    }): void;
}

/** Applies inturn's migrations and the app's. Any number of processes may do so at once. */
declare function migrate({ app, database }: MigrateOptions): Promise<{
    applied: string[];
}>;

declare interface MigrateOptions {
    /** Without an app, only inturn's own tables are migrated. */
    app?: App | undefined;
    database: DatabaseSource;
}

/** A drizzle-kit folder whose history is not in `drizzle.__drizzle_migrations`. */
declare interface MigrationFolder<Path extends string | URL = string | URL> {
    folder: Path;
    /** The same as drizzle's `migrationsTable`. The default is `__drizzle_migrations`. */
    table?: string | undefined;
    /** The same as drizzle's `migrationsSchema`. The default is `drizzle`. */
    schema?: string | undefined;
}

/**
 * The value that `mutation`, `effect` and a resource's `mutation` return. List it in `defineApp`.
 */
declare interface Mutation<Input = unknown, Result = unknown, Refused = unknown, Emits = unknown, Internal extends boolean = boolean> {
    readonly kind: 'mutation';
    /** This member only carries types to clients. It is never set at run time. */
    readonly '~types'?: {
        input: Input;
        result: Result;
        refused: Refused;
        event: Emits;
        internal: Internal;
    };
}

/** Defines a mutation whose handler runs any code in a drizzle transaction. */
declare function mutation<InputSchema extends StandardSchemaV1, Returned, const ConstraintCode extends string = never, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller', Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never>(options: MutationOptions<InputSchema, Returned, ConstraintCode, Events, Internal> & {
    dedupeScope?: Scope;
} & Declaring<'run', Output, Rejects> & WithOnEnd<InputSchema, MutationOf<InputSchema, Awaited<Returned>, ConstraintCode, never, false, Output, Rejects>>): MutationOf<InputSchema, Awaited<Returned>, ConstraintCode | DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>, NoInfer<Output>, NoInfer<Rejects>>;

/** Makes a provider's method the handler of a mutation. It takes the options of `mutation()`. */
declare function Mutation_2<InputSchema extends StandardSchemaV1, const ConstraintCode extends string = never, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller', Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never>(options: Omit<MutationOptions<InputSchema, unknown, ConstraintCode, Events, Internal>, 'run'> & MethodOnEnd<StandardSchemaV1.InferOutput<InputSchema>> & Named & {
    dedupeScope?: Scope;
    output?: Output;
    rejects?: Rejects;
}): HandlerDecorator<InputSchema, MutationMethodContext<Events>, ConstraintCode | DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>, NoInfer<Output>, NoInfer<Rejects>>;

/** The second argument of a `@Mutation` method. */
declare interface MutationMethodContext<Events extends EventSchemas = never> extends Omit<HandlerContext<Events>, 'submit' | 'schedule'> {
    submit: SubmitFollowUp & SubmitMethod;
    schedule: ScheduleContext['schedule'] & ScheduleMethod;
}

/**
 * The type that is inferred for a definition. It is exported so that a project that emits
 * declarations can name it. `BuiltIn` is a refusal that inturn makes without calling the handler.
 */
declare type MutationOf<InputSchema extends StandardSchemaV1, Returned, ConstraintCode, Events extends EventSchemas, Internal extends boolean, Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never, BuiltIn = never> = Mutation<Sendable<StandardSchemaV1.InferInput<InputSchema>>, AsJson<[
Output
] extends [never] ? Exclude<Returned, Refusal> : StandardSchemaV1.InferOutput<Output>>, AsJobError<([Rejects] extends [never] ? Returned : RefusalsFrom<Rejects, 'output'>) | (ConstraintCode extends string ? Refusal<ConstraintCode, undefined> : never) | BuiltIn>, EventsFrom<Events>, Internal>;

declare type MutationOfMethod<Method, Decorator> = Method extends (input: infer Input, context: never) => infer Returned ? Decorator extends {
    readonly '~types'?: {
        input: infer InputSchema extends StandardSchemaV1;
        code: infer Code;
        events: infer Events extends EventSchemas;
        internal: infer Internal extends boolean;
        output: infer Output extends StandardSchemaV1;
        rejects: infer Rejects extends RefusalSchemas;
    };
} ? MutationOf<InputSchema, Awaited<Returned>, Code, Events, Internal, Output, Rejects> : MutationOf<StandardSchemaV1<Input>, Awaited<Returned>, never, never, false> : never;

declare interface MutationOptions<InputSchema extends StandardSchemaV1 = StandardSchemaV1, Returned = unknown, ConstraintCode extends string = string, Events extends EventSchemas = never, Internal extends boolean = boolean> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
    /**
     * Returns the keys of the resources that the job changes. Jobs that share a key run one at a
     * time, in order.
     */
    key(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[];
    /**
     * Applies the job. Return a result to commit, return `reject(…)` to refuse, or throw to retry.
     */
    run(input: StandardSchemaV1.InferOutput<InputSchema>, context: HandlerContext<Events>): Returned;
}

declare type Mutations = Record<string, Mutation>;

declare interface Named {
    /** The name that callers submit, and that jobs are stored under. Defaults to the method's name. */
    name?: string;
}

declare type NameIn<App extends TypedApp> = keyof App['mutations'] & string;

declare type NewRow<Table extends PgTable> = DeepReadonly<Omit<Table['$inferInsert'], IdField<Table>>>;

/** The result is ignored. The type allows what `submit` returns, and rules out a promise. */
declare type NotAsync = void | string | false;

declare type NotFound = Refusal<'not_found', {
    id: string;
}>;

declare class NotMigratedError extends Error {
    readonly name = "NotMigratedError";
}

/** Any value that is neither a refusal nor a promise. */
declare type NotRefusal = (object & {
    readonly [brand]?: never;
    then?: never;
}) | string | number | bigint | boolean | null | void;

/** The second argument of `onEnd`. */
declare interface OnEndContext<Input = unknown> {
    /** The job's input, upgraded and parsed as it is for the handler. */
    input: Input;
    caller: Caller;
    /** The `job.dueAt` that the handler is given, such as the time of a schedule's tick. */
    dueAt: Date;
    /** The id of the failed job that an operator retried with this one. */
    retryOf: string | undefined;
    /** Submits a follow-up. It is stored exactly once, even if `onEnd` runs twice. */
    submit: SubmitFollowUp;
}

declare interface OnEndHandler<Input = unknown, Ended = FinalJob> {
    /**
     * Submits follow-ups once a job has ended, whatever ended it. It must be synchronous, and may run
     * more than once. Write it after the handler, from which TypeScript infers the job's result.
     */
    onEnd?(job: Ended, context: OnEndContext<Input>): NotAsync;
}

declare type OrAnyEvent<Declared> = [Declared] extends [never] ? KeyEvent : unknown extends Declared ? KeyEvent<string, unknown> : Declared;

/** A mutation's job once it has ended, with its result and its refusals typed. */
declare type OutcomeOf<Defined extends TypedMutation> = FinalJob<TypesOf<Defined>['result'], TypesOf<Defined>['refused']>;

/** Runs code as if no job had called it. Its queries, timers and listeners do not join the job. */
declare function outsideJob<Result>(work: () => PromiseLike<Result>): Promise<Result>;

declare function outsideJob<Result>(work: () => Result): Result;

/** A job that is recorded, and has not ended yet. */
declare interface PendingJob extends JobRecord {
    status: 'pending';
    /** The time when a delayed job joins its lines. It is present only while the job is delayed. */
    dueAt?: string;
    /** The job ends as `expired` unless it has started by this time. */
    expiresAt?: string;
    /**
     * The number of jobs before this one in its longest line, counted up to 10 000. Only a read of
     * the job has it, and not the answer to a submit. A delayed job is in no line, and has none.
     */
    ahead?: number;
}

declare type PoolOptions = Omit<postgres.Options<Record<string, postgres.PostgresType>>, 'transform'>;

/** An error reply (RFC 9457). */
declare interface Problem {
    status: number;
    code: ProblemCode;
    title: string;
    detail: string;
    errors?: FieldError[];
    /** With `rate_limited`, the time until the caller may submit again. */
    retryAfterMs?: number;
}

/**
 * The reason why a request was refused. A code never changes its meaning, but a later version may
 * add codes.
 */
declare type ProblemCode = keyof typeof statusOfCode;

/** The error for a request that was refused. If its status is below 500, nothing was recorded. */
declare class ProblemError extends Error {
    readonly name = "ProblemError";
    readonly code: ProblemCode;
    readonly status: number;
    readonly errors: FieldError[] | undefined;
    /** With `rate_limited`, the time until the caller may submit again. */
    readonly retryAfterMs?: number;
    constructor(code: ProblemCode, detail: string, options?: {
        errors?: FieldError[];
        retryAfterMs?: number;
        cause?: unknown;
    });
    /** The same as `status`, under the name that servers' error handlers read. */
    get statusCode(): number;
}

/** The app as HTTP clients see it, which is without its internal mutations. */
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

/** A schema for the detail of each code that a handler refuses with. */
declare type RefusalSchemas = Record<string, StandardSchemaV1>;

/** The declared refusals, as the handler makes them or as the schemas have parsed them. */
declare type RefusalsFrom<Rejects extends RefusalSchemas, Side extends 'input' | 'output'> = {
    [Code in keyof Rejects & string]: Refusal<Code, NonNullable<Rejects[Code]['~standard']['types']>[Side]>;
}[keyof Rejects & string];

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
 * Refuses a job. Return the refusal from a handler, or throw it, and everything that the handler
 * wrote is rolled back. A refusal that is created but not returned fails the job.
 */
declare function reject<const Code extends string>(code: Code): Refusal<Code, undefined>;

declare function reject<const Code extends string, Detail>(code: Code, detail: Detail): Refusal<Code, Detail>;

/** A resource, as `resource` returns it. */
declare interface Resource<State> {
    /**
     * Defines a mutation of this resource. A job for an id that does not exist ends as the refusal
     * `not_found`, unless the resource has `create` and its table can hold that id.
     */
    mutation<InputSchema extends StandardSchemaV1, const Ids extends ResourceId | readonly ResourceId[], Returned, const ConstraintCode extends string = never, Events extends EventSchemas = never, const Internal extends boolean = false, const Scope extends DedupeScope = 'caller', Output extends StandardSchemaV1 = never, Rejects extends RefusalSchemas = never>(options: ResourceMutationOptions<State, InputSchema, Ids, Returned, ConstraintCode, Events, Internal> & {
        dedupeScope?: Scope;
    } & Declaring<'apply', Output, Rejects> & WithOnEnd<InputSchema, MutationOf<InputSchema, Returned, ConstraintCode, never, false, Output, Rejects, NotFound>>): MutationOf<InputSchema, Returned, ConstraintCode | DuplicateCode<NoInfer<Scope>>, Events, NoInfer<Internal>, NoInfer<Output>, NoInfer<Rejects>, NotFound>;
}

/**
 * Defines state that jobs change in memory. One transaction loads it, applies a whole backlog and
 * saves it once, which is what makes a hot key fast.
 */
declare function resource<Table extends PgTable, const Row extends NewRow<Table> = NewRow<Table>>(options: TableResourceOptions<Table, Row>): Resource<Table['$inferSelect']>;

/** Defines state that jobs change in memory, and that you load and save yourself. */
declare function resource<State extends object>(options: LoadedResourceOptions<State>): Resource<State>;

declare type ResourceId = string | number | bigint;

declare interface ResourceMutationOptions<State = object, InputSchema extends StandardSchemaV1 = StandardSchemaV1, Ids extends ResourceId | readonly ResourceId[] = ResourceId | readonly ResourceId[], Returned = unknown, ConstraintCode extends string = string, Events extends EventSchemas = never, Internal extends boolean = boolean> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
    /**
     * Returns the id that the job changes, or an array of ids. `apply` then receives one state or an
     * array of states.
     */
    on(input: StandardSchemaV1.InferOutput<InputSchema>): Ids;
    /**
     * Changes the state in place, synchronously. It returns, refuses and throws in the same way as
     * `run`.
     */
    apply(state: StateFor<Ids, State>, input: StandardSchemaV1.InferOutput<InputSchema>, context: ApplyContext<Events>): Returned;
}

/**
 * Returns an error for a handler to throw. Like any error, it spends an attempt, but the job then
 * waits for `ms` instead of its backoff. `cause` appears in the job's stored failure.
 */
declare function retryAfter(ms: number, options?: {
    cause?: unknown;
}): Error;

/**
 * The last member allows nothing more. Without it, TypeScript widens a literal that an async
 * handler returns, and `'open'` would not fit an enum.
 */
declare type Returnable<Handler, Answer> = Handler extends 'run' ? Answer | PromiseLike<Answer> | (PromiseLike<Answer> & Answer) : Answer;

/**
 * An app's own routes, mostly for reads: a Fastify plugin. They require `authenticate`, and get
 * `request.caller`, unless a route has `config: { public: true }`. `Routes<typeof app>` types the
 * names, inputs and outcomes of `inturn`.
 */
declare type Routes<Served extends App = App> = (server: FastifyInstance, options: {
    db: Db;
    inturn: Inturn<Served>;
}) => Promise<void>;

/** The functions with which a handler changes schedules. The changes commit with its job. */
declare interface ScheduleContext {
    /**
     * Creates a schedule, or replaces the one with this id. Its ticks run as the job's caller, and
     * skip `authorize`.
     */
    schedule<Defined extends Mutation>(id: string, definition: Defined, input: InputOf<Defined>, timing: ScheduleTiming): void;
    /** Removes a schedule, if it exists. A tick that is already a job still runs. */
    unschedule(id: string): void;
}

/** Creates or replaces a schedule that runs a decorated method. */
declare type ScheduleMethod = <Input>(id: string, method: (input: Input, context: never) => unknown, input: NoInfer<Sendable<Input>>, timing: ScheduleTiming) => void;

declare type ScheduleOptions = ScheduleTiming & {
    /** Who the ticks run as. The default is the anonymous caller. `authorize` runs once, now. */
    caller?: Caller | undefined;
    /** Your own open transaction, as for a submit. The change applies only if it commits. */
    tx?: AnyTransaction | undefined;
};

/** When a schedule's ticks are due. Give either `cron` or `everyMs`. */
declare type ScheduleTiming = {
    /** Which of the ticks that an outage or a slow tick delayed are run. Defaults to all, in order. */
    missed?: 'all' | 'latest' | undefined;
} & ({
    /** A cron expression, such as `0 2 * * *`. A sixth field in front gives the seconds. */
    cron: string;
    /** The IANA time zone of `cron`, such as `Asia/Seoul`. Defaults to UTC. */
    timeZone?: string | undefined;
    everyMs?: undefined;
} | {
    /** The interval, of at least 1 000. The first tick is due this long after the definition. */
    everyMs: number;
    cron?: undefined;
    timeZone?: undefined;
});

declare type Schema = Register extends {
    schema: infer Tables extends Record<string, unknown>;
} ? Tables : Record<string, never>;

/**
 * An OpenAPI security scheme. `authenticate` sees only headers, so an API key cannot be in the
 * query.
 */
declare type SecurityScheme = {
    description?: string;
} & ({
    type: 'http';
    scheme: string;
    bearerFormat?: string;
} | {
    type: 'apiKey';
    in: 'header' | 'cookie';
    name: string;
} | {
    type: 'oauth2';
    flows: Record<string, object>;
} | {
    type: 'openIdConnect';
    openIdConnectUrl: string;
});

/**
 * An input is stored as JSON, so this type allows a Date or a bigint only where it allows a string.
 */
declare type Sendable<Input> = [Input] extends [Json | undefined] ? Input : unknown extends Input ? Input : EachSendable<Input, string extends Input ? true : false>;

declare type Sent<Value> = Value extends bigint ? string : Value extends {
    toJSON(): infer Replacement;
} ? Replacement : Value extends readonly unknown[] ? {
    -readonly [Index in keyof Value]: AsJson<Value[Index]>;
} : Value extends object ? {
    -readonly [Member in keyof Value]: Sent<Value[Member]>;
} : Value;

/** A hold on some keys, until it is released or lost. It has no fence, since others may share them. */
declare interface SharedLease extends AsyncDisposable {
    readonly keys: readonly string[];
    /**
     * Aborts with LeaseLostError when the lease is lost. If Redis does not answer, a local deadline
     * decides. Releasing the lease does not abort it.
     */
    readonly signal: AbortSignal;
    /**
     * Makes the lease last at least `ms` from now, and never shortens it. Rejects with LeaseLostError
     * if the lease has ended.
     */
    extend(ms: number): Promise<void>;
    /** Frees the keys. It never rejects, never frees someone else's lease, and may be called twice. */
    release(): Promise<void>;
}

declare interface Snapshot<State> {
    state: State;
    /** The number of the last event that `state` reflects. */
    after: number;
}

/** Postgres has seen a later lease on one of the keys. */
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

/** An entry of `defineApp({ schedules })`. */
declare type StaticSchedule<Defined extends TypedApp['mutations'] = TypedApp['mutations']> = {
    [Name in keyof Defined & string]: {
        mutation: Name;
        input: InputOf<Defined[Name]>;
    };
}[keyof Defined & string] & ScheduleTiming;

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
    readonly unknown_schedule: 404;
    readonly method_not_allowed: 405;
    readonly too_late: 409;
    readonly not_retryable: 409;
    readonly events_pruned: 410;
    readonly too_large: 413;
    readonly unsupported_media_type: 415;
    readonly idempotency_key_reused: 422;
    readonly backlog_full: 429;
    readonly rate_limited: 429;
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
 * Submits a follow-up job, and returns its id. The follow-up exists only if the current job
 * commits. It inherits the caller, and skips `authorize`, `dedupeWindowMs` and the backlog limit.
 */
declare type SubmitFollowUp = <Defined extends Mutation>(definition: Defined, input: InputOf<Defined>, options?: FollowUpOptions) => string;

/** A caller may create at most `max` jobs in any `perMs` milliseconds. */
declare interface SubmitLimit {
    max: number;
    perMs: number;
}

/** Submits a follow-up to a decorated method, such as `this.mail.sendReceipt`. */
declare type SubmitMethod = <Input>(method: (input: Input, context: never) => unknown, input: NoInfer<Sendable<Input>>, options?: FollowUpOptions) => string;

declare interface SubmitOptions extends WaitOptions, Timing {
    /**
     * Submits with the same idempotency key share one job. Without a key, each submit creates a new
     * job.
     */
    idempotencyKey?: string | undefined;
}

declare interface SubmitOptions_2 extends SubmitOptions {
    /**
     * Who submits the job. The default is the anonymous caller. `authorize` runs in either case, but
     * a `submitLimit` applies only if a caller is given.
     */
    caller?: Caller | undefined;
    /**
     * Your own open transaction on the same database, from drizzle, Kysely, Knex, TypeORM, Prisma or
     * anything with node-postgres's `query`. The job exists only if that transaction commits.
     */
    tx?: AnyTransaction | undefined;
}

declare interface TableResourceOptions<Table extends PgTable = PgTable, Row = NewRow<Table>> {
    /** The resource's name. Its keys have the form `<name>:<id>`. */
    name: string;
    /** The table's primary key must be a single column, which is the resource's id. */
    table: Table;
    /**
     * Returns the values of a row that does not exist yet, as for an insert. inturn sets its id. The
     * row is kept only if a job on it commits.
     */
    create?(id: IdOf<Table>): Row;
}

declare interface TestApp<Served extends App = App, Emitted = EventOf<Served>> extends Inturn<Served, Emitted> {
    /** A drizzle client for seeding data and making assertions. */
    db: Db;
    /**
     * Waits until all jobs except delayed ones have ended, and skips retry backoffs. Throws if a job
     * can never end.
     */
    drain(options?: DrainOptions): Promise<void>;
    /**
     * Drains as if `ms` had passed for delays, expiries, dedupe windows and schedules. `Date.now()`
     * does not change.
     */
    fastForward(ms: number, options?: DrainOptions): Promise<void>;
    /** Resumes a paused key, as an operator would. */
    resume(key: string): Promise<void>;
    /** Returns the events that have been emitted on a key so far, each with the id of its job. */
    events(key: string, options: {
        withJobId: true;
    }): Promise<WithJobId<Emitted>[]>;
    /** Returns the events that have been emitted on a key so far. */
    events(key: string, options?: {
        withJobId?: boolean | undefined;
    }): Promise<Emitted[]>;
    /** Returns every job so far, including follow-ups, oldest first. */
    jobs(): Promise<TestJob[]>;
    /** Serves the HTTP API on a free loopback port, and returns its URL. */
    listen(): Promise<string>;
}

declare interface TestAppOptions<Defined extends Mutations = Mutations> {
    app: App<Defined>;
    /** The app module's `routes`, for `listen`. */
    routes?: Routes<App<NoInfer<Defined>>> | undefined;
    /**
     * The Postgres server to create a database on. Defaults to `INTURN_TEST_POSTGRES_URL`, or to a
     * private server.
     */
    postgres?: string | undefined;
    /**
     * The Redis server to use a namespace on. Defaults to `INTURN_TEST_REDIS_URL`, or to a private
     * server.
     */
    redis?: string | undefined;
}

/** A job as its caller sees it, plus the fields that only operators can normally see. */
declare type TestJob = Job & {
    input: Json;
    /** The message and stack of the last attempt that failed. */
    failure?: string;
};

/** A handle on one recorded job. */
declare interface Ticket<Outcome = FinalJob> {
    /** The job's id. Keep it to resume with `ticket(name, id)`. */
    readonly id: string;
    /** True if the job already existed before this ticket was created. */
    readonly duplicate: boolean;
    /** Returns the job as it stands. While it is in line, `ahead` counts the jobs before it. */
    status(options?: WaitOptions): Promise<PendingJob | Outcome>;
    /** Waits for the job to end, and returns it. A refusal or a failure is returned, not thrown. */
    outcome(options?: WaitOptions): Promise<Outcome>;
    /**
     * Cancels the job before it is applied, and returns it. Throws the ProblemError `too_late` if the
     * job can no longer be cancelled.
     */
    cancel(options?: WaitOptions): Promise<CancelledJob>;
}

declare interface Timing {
    /** The job joins its lines after this delay. Until then it blocks no other job. */
    delayMs?: number | undefined;
    /**
     * The job joins its lines at this time, by the database's clock, or at once if it has passed. Text
     * must be an RFC 3339 time with an offset. Use either this or `delayMs`.
     */
    runAt?: Date | string | undefined;
    /** The job ends as `expired` unless it starts within this time of `runAt`, or of joining its lines. */
    expiresInMs?: number | undefined;
}

/** This client has as many waiting calls as it can serve. Nothing is held. */
declare class TooManyWaitersError extends Error {
    readonly name = "TooManyWaitersError";
    constructor(limit: number);
}

declare type Transaction = PostgresJsTransaction<Schema, ExtractTablesWithRelations<Schema>>;

/**
 * The part of an app's type that a client needs. Use it as the constraint in code that works with
 * any app.
 */
declare interface TypedApp {
    readonly mutations: Record<string, TypedMutation>;
}

/** The part of a mutation's type that a client needs. It refers to no server types. */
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

/**
 * The default for an app's type. It allows any mutation name and input, and types results as JSON.
 */
declare interface UntypedApp {
    mutations: Record<string, TypedMutation<Json, JobError, never>>;
}

/** A drizzle transaction on any Postgres driver. */
declare interface UserTransaction {
    execute(query: SQL): PromiseLike<unknown>;
}

declare interface WaitOptions {
    /** Aborting the signal ends the wait. It does not cancel the job. */
    signal?: AbortSignal | undefined;
}

declare interface WatchOptions {
    /**
     * The watch starts after the event with this number, so 0 returns all events. By default, it
     * starts at the moment when iteration begins.
     */
    after?: number | undefined;
    /** Aborting the signal ends the iteration without an error. */
    signal?: AbortSignal | undefined;
    /** If true, each event also has `jobId`, the id of the job that emitted it. */
    withJobId?: boolean | undefined;
}

/** An event with the id of the job that emitted it, as a watch with `withJobId` yields it. */
declare type WithJobId<Event = KeyEvent> = Event & {
    jobId: string;
};

/** Adds `onEnd` to the options of the mutation that they define. */
declare type WithOnEnd<InputSchema extends StandardSchemaV1, Defined extends Mutation> = OnEndHandler<NoInfer<StandardSchemaV1.InferOutput<InputSchema>>, NoInfer<OutcomeOf<Defined>>>;

declare type Work<Held, T> = (lease: Held) => T | PromiseLike<T>;

declare interface Worker_2 extends AsyncDisposable {
    health(): Promise<Health>;
    /** Returns this worker's metrics in Prometheus's text format, even if a store is down. */
    metrics(): Promise<string>;
    /**
     * Stops taking work, and lets running jobs finish. Jobs that are still running after `drainMs`
     * are rolled back, which does not use up an attempt.
     */
    close(): Promise<void>;
}

declare interface WorkerOptions_2 extends StoreOptions {
    /** How long a dead worker keeps its keys. Defaults to 10 000. */
    leaseMs?: number | undefined;
    /** How many keys are worked on at once, each on its own connection. Defaults to 16. */
    concurrency?: number | undefined;
    /** How long `close` lets running jobs finish. Defaults to 25 000. */
    drainMs?: number | undefined;
    /** How long ended jobs and events are kept. Defaults to 7 days. */
    retentionMs?: number | undefined;
}

export { }
