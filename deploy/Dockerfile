# From the root of the repository: docker build -f deploy/Dockerfile -t rocketmq .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo install --locked --path rocketmq-cli --root /out && mkdir /out/data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/rocketmq /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
VOLUME /data
# The name server, the broker and its fast port, gRPC, and the console.
EXPOSE 9876 10911 10909 8081 8090
ENTRYPOINT ["rocketmq"]
CMD ["serve", "--data", "/data", "--bind", "0.0.0.0"]
