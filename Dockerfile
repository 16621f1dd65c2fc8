# The default target has what hooks need: sh, jq, curl and CA roots.
# `--target minimal` has only the binary and the roots.
ARG BUILD_IMAGE=rust:1.95-slim-trixie
ARG RUNTIME_IMAGE=debian:trixie-slim

# This stage runs on the platform that it builds for, so amd64 and arm64 take the same path.
FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# Static, so that a preStop hook can run a copy in any image. Naming the target keeps the flags
# away from procedural macros, which cannot be static. Packed relocations save 0.5 MiB of memory;
# they need glibc 2.36 in this stage, so the binary is run once.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS='-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs' \
       cargo build --release --locked --bin podbell --target "$target" \
    && mv "target/$target/release/podbell" /podbell \
    && /podbell --version \
    && rm -r target

FROM scratch AS minimal
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /podbell /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["podbell"]
CMD ["run"]

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl jq \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /podbell /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["podbell"]
CMD ["run"]
