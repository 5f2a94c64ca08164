//! Installs the Claude Code plugin, which is built into this program.
//!
//! Claude Code loads a plugin from a *marketplace*, which can be a folder. So this writes one, and
//! names it in the user's settings.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use cleat_proto::text::quote;
use serde_json::json;

use super::clients::{registrations_in, words};
use super::{AgentClient, Change, Registration, Settings, data_folder, folder_from};
use crate::text_file::TextFile;

/// The plugin and its marketplace, as Claude Code names them.
const ID: &str = "cleat@cleat";
const ENABLED: [&str; 2] = ["enabledPlugins", ID];
const SOURCE: [&str; 3] = ["extraKnownMarketplaces", "cleat", "source"];
/// The script that runs the hooks, and the list of MCP servers.
const LAUNCHER: &str = "plugin/run";
const SERVERS: &str = "plugin/.mcp.json";

fn marketplace_folder() -> anyhow::Result<PathBuf> {
    Ok(data_folder()?.join("claude-code"))
}

fn claudes_file(name: &str) -> anyhow::Result<Settings> {
    Settings::read_plain_json(&AgentClient::Claude.folder()?.join(name))
}

/// The file in which `claude mcp add` keeps servers.
pub fn state_file() -> anyhow::Result<Settings> {
    Settings::read(&folder_from("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}

/// The name and the text of each file in the marketplace.
fn files(programs: &Path, server: &str) -> [(&'static str, String); 6] {
    let marketplace = json!({
        "name": "cleat",
        "owner": {"name": "The cleat project"},
        "metadata": {"description": "Real terminals for coding agents"},
        "plugins": [{"name": "cleat", "source": "./plugin"}],
    });
    let installed = format!("\ninstalled={}\n", quote([programs.to_string_lossy()]));
    [
        (".claude-plugin/marketplace.json", format!("{marketplace:#}\n")),
        (SERVERS, format!("{:#}\n", json!({"mcpServers": {"cleat": {"command": server}}}))),
        (LAUNCHER, include_str!("../../plugin/run").replacen("\ninstalled=\n", &installed, 1)),
        (
            "plugin/.claude-plugin/plugin.json",
            include_str!("../../plugin/.claude-plugin/plugin.json").into(),
        ),
        ("plugin/hooks/hooks.json", include_str!("../../plugin/hooks/hooks.json").into()),
        (
            "plugin/monitors/monitors.json",
            include_str!("../../plugin/monitors/monitors.json").into(),
        ),
    ]
}

fn write_marketplace(programs: &Path, server: &str) -> anyhow::Result<Option<Change>> {
    let (folder, mut outdated) = (marketplace_folder()?, Vec::new());
    for (name, text) in files(programs, server) {
        let file = TextFile::read(&folder.join(name))?;
        outdated.extend((file.text() != text).then_some((file, text)));
    }
    let (is_needed, launcher) = (!outdated.is_empty(), folder.join(LAUNCHER));
    let apply = Box::new(move || {
        outdated.iter().try_for_each(|(file, text)| file.replace(text))?;
        fs::set_permissions(&launcher, Permissions::from_mode(0o700))
            .with_context(|| format!("cannot make {} executable", launcher.display()))
    });
    Ok(is_needed.then(|| Change { path: folder, steps: vec!["write the plugin".into()], apply }))
}

pub fn register(programs: &Path, server: &str) -> anyhow::Result<Vec<Change>> {
    let folder = marketplace_folder()?;
    let folder = folder.to_str().with_context(|| format!("{folder:?} is not UTF-8"))?;
    let source = json!({"source": "directory", "path": folder});
    let mut settings = claudes_file("settings.json")?;
    settings.set(&SOURCE, source.clone())?;
    settings.set_default(&ENABLED, true)?;
    // Claude Code goes on using a marketplace that it knows, such as a checkout of cleat.
    let mut known = claudes_file("plugins/known_marketplaces.json")?;
    if !known.get(&["cleat"]).is_null() {
        known.set(&["cleat", "source"], source)?;
        known.set(&["cleat", "installLocation"], folder)?;
    }
    let changes =
        [write_marketplace(programs, server)?, settings.into_change(), known.into_change()];
    Ok(changes.into_iter().flatten().collect())
}

pub fn unregister() -> anyhow::Result<Vec<Change>> {
    let mut settings = claudes_file("settings.json")?;
    settings.remove(&ENABLED);
    settings.remove(&SOURCE[..2]);
    let mut known = claudes_file("plugins/known_marketplaces.json")?;
    known.remove(&["cleat"]);
    let mut installed = claudes_file("plugins/installed_plugins.json")?;
    let mut plugins = installed.get(&["plugins"]);
    // Claude Code needs this table even when it is empty.
    if plugins.as_object_mut().and_then(|table| table.shift_remove(ID)).is_some() {
        installed.set(&["plugins"], plugins)?;
    }

    let folder = marketplace_folder()?;
    let removal = folder.exists().then(|| Change {
        path: folder.clone(),
        steps: vec!["remove the plugin".into()],
        apply: Box::new(move || {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {folder:?}"))
        }),
    });
    let files = [settings, known, installed].into_iter().filter_map(Settings::into_change);
    Ok(files.chain(removal).collect())
}

/// The plugin if it is on, and the servers that only `project` has.
pub fn registrations(project: &Path) -> anyhow::Result<Vec<Registration>> {
    let local = ["projects", &project.to_string_lossy(), "mcpServers"];
    let mut found = registrations_in(&state_file()?, &local);
    found.extend(registrations_in(&Settings::read(&project.join(".mcp.json"))?, &["mcpServers"]));

    let settings = claudes_file("settings.json")?;
    if settings.get(&ENABLED) == true {
        let source = settings.get(&SOURCE);
        let program = match source["path"].as_str().map(Path::new) {
            Some(folder) if folder == marketplace_folder()? || !folder.exists() => {
                let entry = Settings::read(&folder.join(SERVERS))?.get(&["mcpServers", "cleat"]);
                words(&entry).first().map_or(folder.into(), PathBuf::from)
            }
            // The plugin in cleat's repository looks for the program.
            _ => "cleat-mcp".into(),
        };
        found.push(Registration { place: "the plugin".into(), program });
    }
    Ok(found)
}
