# The launcher's image. JobManagers run in it, and so do tasks unless a job names another.
ARG BASE=debian:stable-slim

FROM rust:1.95 AS build
WORKDIR /source
COPY . .
# Static, so that the binary can be copied into any task image.
# Each process reads all relocations at its start, and packing them saves it 1.6 MB.
ENV RUSTFLAGS='-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs'
RUN target=$(rustc --print host-tuple) \
 && cargo build --release --locked --target "$target" \
 && cp "target/$target/release/launcher" /launcher

# To use a binary that is built already: --build-context binary=A_FOLDER_WITH_THESE_TWO_FILES
FROM scratch AS binary
COPY --from=build /launcher /etc/ssl/certs/ca-certificates.crt /

FROM ${BASE}
COPY --from=binary /launcher /usr/local/bin/launcher
# For the operator, which fetches files.
COPY --from=binary /ca-certificates.crt /etc/ssl/certs/
USER 9999:9999
ENTRYPOINT ["launcher"]
