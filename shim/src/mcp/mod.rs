//! `cleat-mcp`: the MCP server. It turns tool calls into the daemon's requests, and keeps nothing
//! that a restart would miss.

mod arguments;
pub(crate) mod instructions;
mod schema;
mod server;
mod tools;

use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::process::ExitCode;
use std::task::{Context, Poll, ready};

use clap::Parser;
use cleat_proto::{Role, SessionName};
use rmcp::ServiceExt;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::oneshot;

use self::server::Server;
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
    let server = Server::new(client).await;
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let (open, closed) = oneshot::channel();
    let serving = async {
        server.serve((Input { inner: input, open: Some(open) }, output)).await?.waiting().await?;
        Ok(())
    };
    tokio::select! {
        biased;
        _ = closed => Ok(()),
        outcome = serving => outcome,
    }
}

/// Says when stdin has ended. rmcp would first wait for the open calls, whose commands go on
/// just as well without this process.
struct Input<R> {
    inner: R,
    open: Option<oneshot::Sender<()>>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Input<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.inner).poll_read(context, buffer))?;
        if room > 0 && buffer.remaining() == room {
            self.open = None;
        }
        Poll::Ready(Ok(()))
    }
}
