//! `cleat-mcp`: the MCP server. It turns tool calls into the daemon's calls, and keeps no
//! state of its own.
//!
//! - `transport` reads the requests, and refuses those whose `outline` passes a limit.
//! - `server` answers them, with the `tools` and the `instructions`.
//! - `sandbox` works out what confines the sessions.

pub(crate) mod instructions;
mod outline;
mod sandbox;
mod server;
mod tool;
mod tools;
mod transport;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use cleat_proto::config::SandboxMode;
use cleat_proto::{Role, SessionName};
use rmcp::ServiceExt;

use self::server::Server;
use self::transport::Stdio;
use crate::client::Client;

/// Gives a coding agent real terminals, over MCP on stdin and stdout.
#[derive(Parser)]
#[command(name = "cleat-mcp", version)]
pub(crate) struct Arguments {
    /// The project whose sessions to use [default: the git work tree, or else this directory]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The session for calls that name none [default: one of its own]
    #[arg(long, value_name = "NAME")]
    session: Option<SessionName>,
    /// Confine the sessions: off, read-only, workspace or client [default: as in config.toml]
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
}

/// Serves MCP until stdin closes.
pub fn main() -> ExitCode {
    match crate::block_on(serve(Arguments::parse())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cleat-mcp: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(arguments: Arguments) -> anyhow::Result<()> {
    let client = Client::new(Role::Agent, arguments.project.as_deref(), arguments.session)?;
    let server = Server::new(client, arguments.sandbox).await;
    let (stdio, input_ended) = Stdio::open();
    let serving = async {
        server.serve(stdio).await?.waiting().await?;
        Ok(())
    };
    // rmcp would first wait for the open calls, whose commands go on just as well without us.
    tokio::select! {
        biased;
        _ = input_ended => Ok(()),
        outcome = serving => outcome,
    }
}
