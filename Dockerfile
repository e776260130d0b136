# One image for `migrate`, `api` and `worker`. It also fits an app that has inturn as a dependency.
# The build needs the full image, since the slim one has no git for a dependency on a git URL.
FROM node:26 AS build
WORKDIR /app
COPY . .
RUN npm ci --no-audit --no-fund && npm run build --if-present
# The workspaces of inturn's own checkout are needed only to build it. Its examples need one of its
# dev dependencies, which stays at the version in the lockfile.
RUN test -e node_modules/.bin/inturn || { npm pkg delete workspaces && npm pkg set 'dependencies.standardwebhooks=*'; }
# Not --omit=dev, which would drop drizzle-orm where it is both a peer and a dev dependency.
RUN npm pkg delete devDependencies && npm prune --ignore-scripts --no-audit --no-fund
# npm links a dependency's command, but not that of inturn's own checkout.
RUN test -e node_modules/.bin/inturn || ln -s ../../dist/cli/main.js node_modules/.bin/inturn
# It may hold a registry's token.
RUN rm -f .npmrc

FROM node:26-slim
WORKDIR /app
COPY --from=build /app .
ENV NODE_ENV=production HOST=0.0.0.0 PORT=3000 INTURN_WORKER_PORT=3000
# The image's `node` user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 3000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.PORT + '/healthz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
# No npm or shell in between, so that SIGTERM reaches inturn.
ENTRYPOINT ["node", "node_modules/.bin/inturn"]
CMD ["api"]
