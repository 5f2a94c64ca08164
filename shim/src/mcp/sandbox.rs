//! Works out the sandbox for the sessions that this server creates.

use std::env;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, anyhow, bail, ensure};
use cleat_proto::config::{Protection, SandboxMode, SandboxSettings};
use cleat_proto::v2::{CodexLauncher, Sandbox};
use rmcp::model::JsonObject;
use serde_json::Value;

use crate::claude::hook::rules::sources::Settings;
use crate::client::{Client, installed};

/// The capability that makes Codex send its policy with each call, and the key that it is under.
pub const CODEX_STATE: &str = "codex/sandbox-state";
const CODEX_LAUNCHER: &str = "codex/sandbox-launcher";

/// What the server has been told to confine its sessions to.
pub enum Confinement {
    Fixed(Option<Sandbox>),
    /// The client's own sandbox, which can change from call to call. The flag records that Claude
    /// Code's has been on. It then counts as on for good, since a confined command could turn it
    /// off by editing the project's settings.
    Client(SandboxSettings, AtomicBool),
}

impl Confinement {
    /// From the config, and the mode on the command line if there is one.
    pub fn load(client: &Client, flag: Option<SandboxMode>) -> anyhow::Result<Self> {
        if flag == Some(SandboxMode::Off) {
            return Ok(Self::Fixed(None));
        }
        let settings = Protection::load(&client.paths().config).map(|all| all.sandbox);
        let settings =
            settings.map_err(|error| anyhow!("The sandbox's settings are not known: {error}"))?;
        Ok(match flag.unwrap_or(settings.mode) {
            SandboxMode::Off => Self::Fixed(None),
            SandboxMode::Client => Self::Client(settings, AtomicBool::default()),
            mode => Self::Fixed(Some(own(mode, &settings, client)?)),
        })
    }

    /// The sandbox for a call with this `meta`data, from a client that `is_codex` or not.
    pub fn for_call(
        &self,
        client: &Client,
        meta: &JsonObject,
        is_codex: bool,
    ) -> anyhow::Result<Option<Sandbox>> {
        let (settings, has_been_on) = match self {
            Self::Fixed(sandbox) => return Ok(sandbox.clone()),
            Self::Client(settings, has_been_on) => (settings, has_been_on),
        };
        if let Some(state) = meta.get(CODEX_STATE) {
            let sandbox = of_codex(state, meta)
                .map_err(|error| anyhow!("Codex's sandbox cannot be applied: {error}."))?;
            return sandbox.map(|sandbox| checked(sandbox, client)).transpose();
        }
        ensure!(
            !is_codex,
            "This Codex does not tell its sandbox. Upgrade it, or choose another mode."
        );
        let unknown = "Whether Claude Code's sandbox is on is not known";
        let folder = env::current_dir()
            .map_err(|error| anyhow!("{unknown}: cannot use the working directory: {error}"))?;
        let claude = Settings::load(&folder, Some(std::os::unix::process::parent_id()));
        has_been_on.fetch_or(claude.wants_sandbox, Relaxed);
        match claude.fault {
            _ if has_been_on.load(Relaxed) => {
                own(SandboxMode::Workspace, settings, client).map(Some)
            }
            Some(fault) => bail!("{unknown}: {fault}"),
            None => Ok(None),
        }
    }
}

/// One of cleat's own modes.
fn own(mode: SandboxMode, settings: &SandboxSettings, client: &Client) -> anyhow::Result<Sandbox> {
    let mut paths = Vec::new();
    if mode == SandboxMode::Workspace {
        paths.push(client.project().to_owned());
        for path in &settings.writable {
            let in_home = path.strip_prefix("~").ok().zip(env::home_dir());
            let path = in_home.map_or(path.clone(), |(rest, home)| home.join(rest));
            ensure!(path.is_absolute(), "`writable` in config.toml has a relative path, {path:?}.");
            paths.push(path);
        }
    }
    checked(Sandbox::new(mode, &paths, settings.network), client)
}

/// Refuses a sandbox in which a command could change the programs or the config that confine it.
/// The daemon does the same for its own state, config and program.
fn checked(sandbox: Sandbox, client: &Client) -> anyhow::Result<Sandbox> {
    let server = env::current_exe().context("cannot find cleat-mcp's own program")?;
    let programs = [server, installed("cleatd")].into_iter().filter(|it| it.is_absolute());
    let mut guarded: Vec<_> = programs.map(|program| ("cleat's program", program)).collect();
    guarded.push(("cleat's config", client.paths().config.clone()));
    guarded.extend(sandbox.codex.iter().map(|codex| ("Codex's program", codex.program.clone())));
    for (what, path) in guarded {
        sandbox.check_protects(what, &path).map_err(anyhow::Error::msg)?;
    }
    Ok(sandbox)
}

/// The sandbox that Codex's policy amounts to, if it has one.
fn of_codex(state: &Value, meta: &JsonObject) -> anyhow::Result<Option<Sandbox>> {
    let profile = &state["permissionProfile"];
    match profile["type"].as_str() {
        Some("managed") => {}
        // With `external`, this server runs in the same outer sandbox as Codex.
        Some("disabled" | "external") => return Ok(None),
        _ => bail!("its kind of policy, {}, is unknown", profile["type"]),
    }
    let entries = profile["file_system"]["entries"].as_array();
    let entries = entries.context("its policy lists no paths")?;
    let (grants, exceptions): (Vec<_>, Vec<_>) =
        entries.iter().partition(|it| it["access"] == "write");
    let paths: Vec<_> = grants.iter().filter_map(|entry| path_of(&entry["path"])).collect();
    let mut sandbox = Sandbox::new(SandboxMode::Client, &paths, profile["network"] == "enabled");

    let program = meta.get(CODEX_LAUNCHER).and_then(|it| it["codexExecutable"].as_str());
    let (mut launcher, mut state) = (CodexLauncher::default(), state.clone());
    launcher.program = program.context("it has not named its launcher")?.into();
    // That file goes when Codex exits, and sessions outlive it.
    state["codexLinuxSandboxExe"] = Value::Null;
    launcher.state = state.to_string();
    // An exception takes access away: a hidden path, or a read-only one inside a writable one.
    let is_exception = |entry: &&Value| {
        entry["access"] != "read"
            || path_of(&entry["path"]).is_some_and(|it| sandbox.can_change(&it))
    };
    launcher.exceptions =
        exceptions.into_iter().filter(is_exception).map(Value::to_string).collect();
    let variable = |name: &str| Some((name.into(), env::var(name).ok()?));
    launcher.environment.extend(["CODEX_HOME", "HOME", "TMPDIR"].into_iter().filter_map(variable));
    let path = sandbox.safe_path(&env::var_os("PATH").unwrap_or_default());
    launcher.environment.insert("PATH".into(), path.to_string_lossy().into());
    sandbox.codex = Some(launcher);
    Ok(Some(sandbox))
}

/// The path that an entry of Codex's policy stands for. An unknown kind of entry grants nothing.
fn path_of(path: &Value) -> Option<PathBuf> {
    match (path["path"].as_str(), path["value"]["kind"].as_str()) {
        (Some(path), _) => Some(path.into()),
        (_, Some("root")) => Some("/".into()),
        (_, Some("slash_tmp")) => Some("/tmp".into()),
        (_, Some("tmpdir")) => env::var_os("TMPDIR").map(PathBuf::from),
        _ => None,
    }
    .filter(|path: &PathBuf| path.is_absolute())
}
