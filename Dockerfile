# The launcher's image, for those who want one. `launcher image push` makes the same with no Docker.
ARG BASE=debian:stable-slim

FROM rust:1.95 AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin launcher-static && cp target/release/launcher-static /launcher

# To use a binary that is built already: --build-context binary=A_FOLDER_WITH_IT_AS_LAUNCHER
FROM scratch AS binary
COPY --from=build /launcher /

FROM ${BASE}
COPY --from=binary /launcher /usr/local/bin/launcher
USER 9999:9999
ENTRYPOINT ["launcher"]
