//! Prepares the programs that the config names. They are not confined, so nothing that a confined
//! session can write may decide what they run.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::Context;
use cleat_proto::config::SandboxMode;
use cleat_proto::v2::Sandbox;
use tokio::process::Command;

/// The command for `words`, run on behalf of `project` and of sessions in these `sandboxes`. This
/// looks paths up, and so belongs on another thread.
pub fn command(
    words: &[String],
    environment: &[(OsString, OsString)],
    project: &Path,
    sandboxes: &[Arc<Sandbox>],
) -> anyhow::Result<Command> {
    let (program, arguments) = words.split_first().context("its list in config.toml is empty")?;
    for sandbox in sandboxes {
        sandbox.check_command(words).map_err(anyhow::Error::msg)?;
    }
    let variable = |name: &str| environment.iter().find(|it| it.0 == name).map(|it| &*it.1);
    // Another session of the project may be confined, even if none of these is. So the project's
    // folders are left out of PATH too, unless the project holds the whole home directory.
    let workspace = Sandbox::new(SandboxMode::Workspace, &[project.into()], false);
    let has_home_inside = variable("HOME").is_some_and(|home| workspace.can_change(home.as_ref()));
    let all = sandboxes.iter().map(|it| &**it).chain((!has_home_inside).then_some(&workspace));
    let path = variable("PATH").unwrap_or(OsStr::new("/usr/bin:/bin")).to_owned();
    let path = all.fold(path, |path, sandbox| sandbox.safe_path(&path));

    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(environment.iter().cloned()).env("PATH", path);
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.kill_on_drop(true);
    Ok(command)
}
