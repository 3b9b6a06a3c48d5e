//! The `mcp-identity` binary.

fn main() -> std::process::ExitCode {
    mcp_identity::cli::main()
}
