ARG NODE_IMAGE=node:22-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /app
COPY . .
# esbuild's binary comes as a package of its own, so no dependency needs its install script.
RUN npm ci --ignore-scripts && npm run build -- --no-types
RUN npm prune --omit=dev --ignore-scripts && rm -rf node_modules/@hccl

FROM ${NODE_IMAGE}
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/rank-tables rank-tables
COPY --from=build /app/apps/examples apps/examples
RUN ln -s /app/dist/cli.js /usr/local/bin/hccl
USER node
CMD ["hccl", "--help"]
