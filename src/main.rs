//! The `podbell` command.

fn main() -> std::process::ExitCode {
    podbell::main()
}
