//! `cleatctl daemon`. Its calls are those of protocol 1, which a daemon of any age answers.

use cleat_proto::Request;

use crate::client::{Client, Error, installed};

/// Start, restart or stop the daemon
#[derive(clap::Subcommand)]
pub enum Daemon {
    /// Start the daemon, unless it runs already. Other commands do this when they need it
    Start,
    /// Move every session to the installed cleatd. Running commands go on
    Restart,
    /// End every shell and stop the daemon. Sessions resume in their directories
    Stop {
        /// Also when commands are running
        #[arg(long)]
        force: bool,
    },
}

impl Daemon {
    pub async fn run(self, client: &Client) -> Result<(), Error> {
        match self {
            Self::Start => client.call(Request::Status).await.map(drop),
            Self::Restart => {
                client.call(Request::Restart(installed("cleatd").into())).await.map(drop)
            }
            Self::Stop { force } => {
                match client.call_if_running(Request::Stop { force }).await {
                    Ok(_) | Err(Error::Lost | Error::NotRunning) => client.disconnected().await,
                    Err(error) => return Err(error),
                }
                Ok(())
            }
        }
    }
}
