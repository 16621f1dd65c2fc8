#!/bin/sh
# Builds the binary that the image holds and the benchmark measures, and prints its path.
#
# Static, so that a preStop hook can run a copy in any image. Naming the target keeps the flags away from
# procedural macros, which cannot be static. Packed relocations save 0.5 MiB of memory; they need glibc 2.36,
# so the binary is run once.
set -eu
cd "$(dirname "$0")/.."

target=$(rustc --print host-tuple)
RUSTFLAGS='-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs' \
  cargo build --release --locked --bin podbell --target "$target"
binary=$(realpath "${CARGO_TARGET_DIR:-target}/$target/release/podbell")
"$binary" --version >&2
echo "$binary"
