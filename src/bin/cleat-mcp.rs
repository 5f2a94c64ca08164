//! The MCP server that gives an agent its terminals.

fn main() -> std::process::ExitCode {
    cleat_shim::mcp::main()
}
