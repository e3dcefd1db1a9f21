//! The launcher, linked to the system's libraries.

fn main() -> std::process::ExitCode {
    launcher::main()
}
