# The launcher's image. JobManagers run in it, and so do tasks unless a job names another.
ARG BASE=debian:stable-slim

FROM rust:1.95 AS build
WORKDIR /source
COPY . .
# Static, so that the binary can be copied into any task image.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target "$target" \
 && cp "target/$target/release/launcher" /launcher

# To use a binary that is built already: --build-context binary=ITS_FOLDER
FROM scratch AS binary
COPY --from=build /launcher /launcher

FROM ${BASE}
COPY --from=binary /launcher /usr/local/bin/launcher
USER 9999:9999
ENTRYPOINT ["launcher"]
