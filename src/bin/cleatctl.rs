//! The person's command line.

fn main() -> std::process::ExitCode {
    cleat_shim::ctl::main()
}
