//! A launchd agent, started at login.

use std::path::{Path, PathBuf};

use super::{Settings, run};
use crate::environment::user_folders;

const LABEL: &str = "cleat.daemon";
pub const FILE: &str = "cleat.daemon.plist";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn files(Settings { program, environment, .. }: &Settings) -> Vec<(&'static str, String)> {
    let program = escape(program);
    let setting = |(name, value): &(&str, String)| {
        format!("<key>{name}</key><string>{}</string>", escape(value))
    };
    let environment: String = environment.iter().map(setting).collect();
    let list = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN"
  "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array><string>{program}</string><string>--service</string></array>
  <key>EnvironmentVariables</key><dict>{environment}</dict>
  <key>RunAtLoad</key><true/>
  <!-- The process only stands for the daemon, so stopping it leaves the shells running. -->
  <key>AbandonProcessGroup</key><true/>
  <!-- Otherwise the shells' commands would be throttled as background work. -->
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    );
    vec![(FILE, list)]
}

pub fn folder() -> anyhow::Result<PathBuf> {
    Ok(user_folders()?.home_dir().join("Library/LaunchAgents"))
}

fn domain() -> String {
    format!("gui/{}", rustix::process::geteuid().as_raw())
}

pub fn start(folder: &Path) -> anyhow::Result<()> {
    let _ = stop();
    run("launchctl", &["bootstrap", &domain(), &folder.join(FILE).to_string_lossy()]).map(drop)
}

pub fn stop() -> anyhow::Result<()> {
    run("launchctl", &["bootout", &format!("{}/{LABEL}", domain())]).map(drop)
}

pub fn is_active() -> bool {
    run("launchctl", &["print", &format!("{}/{LABEL}", domain())]).is_ok()
}
