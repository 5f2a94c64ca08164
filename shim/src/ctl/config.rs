//! `cleatctl config`

use std::path::PathBuf;

use cleat_proto::config::{Config, Notifications, Protection};
use cleat_proto::v2::field;
use serde_json::json;

use crate::client::Client;
use crate::print::{self, Format};

/// Show the config file's path, and the values in force
#[derive(clap::Args)]
pub struct ShowConfig {
    #[command(flatten)]
    format: Format,
}

/// The file that the running daemon reads, or else the one that a new daemon would.
pub async fn path_in_force(client: &Client) -> PathBuf {
    let status = client.status().await.unwrap_or_default();
    field!(status, Config).map_or_else(|| client.paths().config.clone(), PathBuf::from)
}

impl ShowConfig {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let path = path_in_force(client).await;
        let config = Config::load(&path)?;
        let protection = Protection::load(&path)?;
        let notifications = Notifications::load(&path)?;
        if self.format.is_json() {
            let mut config = json!(config);
            let others = [json!(protection), json!(notifications)];
            for (key, value) in others.iter().filter_map(|it| it.as_object()).flatten() {
                config[key] = value.clone();
            }
            let found =
                json!({"path": path.to_string_lossy(), "exists": path.exists(), "values": config});
            return Ok(print::line(found)?);
        }
        let remark = if path.exists() { "" } else { " (not there, so these are the defaults)" };
        print::line(format!("# {}{remark}", print::plain(&path.to_string_lossy())))?;
        if config.shell.is_none() {
            print::line("# shell is not set, so SHELL decides")?;
        }
        // A plain key must come before the first table.
        let protection = protection.to_toml()?;
        let (keys, tables) = protection.split_at(protection.find("\n[").unwrap_or(0));
        Ok(print::bytes(
            [keys, &notifications.to_toml()?, &config.to_toml()?, tables].concat().as_bytes(),
        )?)
    }
}
