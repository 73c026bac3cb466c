# From source, at the repository's root (needs BuildKit, the default since Docker 23):
#   docker build -f deploy/Dockerfile -t electd:0.1.0 .
# From a static binary named electd in DIR:
#   docker build -f deploy/Dockerfile -t electd:0.1.0 --target prebuilt DIR

FROM scratch AS empty
WORKDIR /data

FROM scratch AS base
# A new Docker volume takes its owner from this directory.
COPY --from=empty --chown=65532:65532 /data /data
USER 65532:65532
EXPOSE 7380 7381 7382
ENTRYPOINT ["/electd"]
CMD ["serve", "--listen-admin=0.0.0.0:7380", "--listen-http=0.0.0.0:7382"]

FROM base AS prebuilt
COPY electd /electd

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock build.rs ./
COPY proto proto
COPY src src
# With --target, the flag stays away from build scripts and macros, which cannot be static.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target "$target" \
    && cp "target/$target/release/electd" /electd

FROM base
COPY --from=build /electd /electd
