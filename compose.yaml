# Runs the examples. For your own app, name its module here. See docs/deploying.md.
x-module: &module examples/app.ts

x-inturn: &inturn
  build: .
  init: true
  restart: unless-stopped
  # Above INTURN_DRAIN_MS, plus 3 s to close the stores.
  stop_grace_period: 35s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-environment: &environment
  DATABASE_URL: postgres://inturn:${POSTGRES_PASSWORD:?set it in .env, to hex digits}@postgres:5432/inturn
  REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, to hex digits}@redis:6379
  INTURN_DRAIN_MS: "25000"

services:
  migrate:
    <<: *inturn
    command: [migrate, *module]
    environment: *environment
    restart: "no"
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }

  api:
    <<: *inturn
    command: [api, *module]
    environment:
      <<: *environment
      # Without one, /admin is off.
      INTURN_ADMIN_TOKEN: ${INTURN_ADMIN_TOKEN:-}
      # For Prometheus, and for those who may only look.
      INTURN_ADMIN_READ_TOKEN: ${INTURN_ADMIN_READ_TOKEN:-}
    # This machine only: the examples believe whoever a caller claims to be.
    ports: ["127.0.0.1:3000:3000"]

  worker:
    <<: *inturn
    command: [worker, *module]
    environment: *environment
    deploy: { replicas: 2 }

  postgres:
    image: postgres:18
    user: postgres
    restart: unless-stopped
    # Room for the API and eight workers.
    command: [postgres, -c, max_connections=200]
    shm_size: 256mb
    environment:
      POSTGRES_USER: inturn
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to hex digits}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP: while it initialises, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, inturn]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    user: redis
    restart: unless-stopped
    command:
      - redis-server
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env, to hex digits}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env, to hex digits}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

volumes:
  postgres:
  redis:
