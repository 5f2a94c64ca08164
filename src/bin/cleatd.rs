//! The daemon that holds the shells.

fn main() -> std::process::ExitCode {
    cleat_daemon::main()
}
