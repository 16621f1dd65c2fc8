TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: demo test lint schema manifests e2e bench

demo:
	cargo build --locked
	examples/demo.sh $(TARGET)/debug/podbell

# The tests mostly wait, so more of them run at once than there are cores.
test:
	tests/control-plane.sh tools
	RUST_TEST_THREADS=$${RUST_TEST_THREADS:-6} cargo test --locked

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --lib
	git ls-files '*.sh' .ci/run | xargs shellcheck --external-sources

schema:
	cargo run --locked --quiet -- schema >config/podbell.schema.json

manifests:
	deploy/render.sh

e2e:
	tests/e2e/run.sh

# ONLY names the parts to run, such as ONLY=peers. The harness itself needs no optimising.
bench:
	cargo build --locked --release
	cargo build --locked --profile peers --example reflector
	cargo bench --locked --profile test --bench peers -- $(ONLY)
