//! `sandbox-exec` runs a program under a profile that denies all that it does not list.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use cleat_proto::v2::Sandbox;

use super::{DEVICES, Grants};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// What any program needs. Services that start programs elsewhere, such as launchd's, are left out.
const BASE: &str = r#"(version 1)
(deny default)
(allow file-read* process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow user-preference-read)
(allow system-socket (socket-domain AF_UNIX))
(allow file-write-data (regex #"^/dev/fd/[0-9]+$"))
(allow mach-lookup
    (global-name "com.apple.system.opendirectoryd.libinfo")
    (global-name "com.apple.system.notification_center")
    (global-name "com.apple.bsd.dirhelper"))
"#;

/// Connections, and what names and certificates need.
const NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
    (global-name "com.apple.SystemConfiguration.configd")
    (global-name "com.apple.SystemConfiguration.DNSConfiguration")
    (global-name "com.apple.SecurityServer")
    (global-name "com.apple.trustd.agent"))
"#;

/// `sandbox-exec` does all the work, so a process has nothing to apply.
pub struct Restriction;

impl Restriction {
    pub fn apply(self) -> io::Result<()> {
        Ok(())
    }
}

/// Tries the profile: a shell must run under it, and fail to create a file in `state`.
pub fn check(sandbox: &Sandbox, state: &Path) -> anyhow::Result<()> {
    if sandbox.codex.is_some() {
        // Sandboxes do not nest here, so cleat cannot add to Codex's.
        ensure!(!sandbox.network, "with Codex's network on, a session could use cleat's socket");
        return Ok(());
    }
    let paths: Vec<_> = sandbox.writable.iter().cloned().collect();
    let (script, probe) = (r#": >/dev/null && ! (: >"$0")"#, state.join("sandbox-test"));
    let mut test = sandbox_exec(&paths, sandbox.network);
    let output = test.args(["/bin/sh", "-c", script]).arg(&probe).env_clear().output();
    let (output, has_written) =
        (output.context(SANDBOX_EXEC)?, std::fs::remove_file(probe).is_ok());
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && !has_written, "its self-test failed: {}", complaint.trim());
    Ok(())
}

/// Makes `command` one that runs the same program under `sandbox-exec`.
pub fn confine(
    command: &mut Command,
    grants: &Grants,
    terminal: &File,
) -> anyhow::Result<Restriction> {
    let terminal = OsString::from_vec(rustix::termios::ttyname(terminal, [])?.into_bytes());
    // The profile is matched against real paths, and `/tmp` and `/var` are links.
    let real = grants.paths.iter().filter_map(|path| path.canonicalize().ok());
    let mut confined =
        sandbox_exec(&real.chain([terminal.into()]).collect::<Vec<_>>(), grants.network);
    confined.arg(command.get_program()).args(command.get_args()).env_clear();
    confined.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.get_current_dir().map(|directory| confined.current_dir(directory));
    *command = confined;
    Ok(Restriction)
}

/// The command up to the program. Each path is a parameter, and never part of the profile's text.
fn sandbox_exec(writable: &[PathBuf], has_network: bool) -> Command {
    let mut command = Command::new(SANDBOX_EXEC);
    let mut profile = [BASE, if has_network { NETWORK } else { "" }].concat();
    let paths = writable.iter().map(AsRef::as_ref).chain(DEVICES.map(Path::new));
    for (number, path) in paths.enumerate() {
        profile += &format!(
            "(allow file-write* file-ioctl network-bind network-inbound network-outbound \
             (subpath (param \"P{number}\")))\n"
        );
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
    }
    command.args(["-p", &profile, "--"]);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_add_to_the_profile() {
        let command = sandbox_exec(&[r#"/a")) (allow default) ;"#.into()], false);
        let words: Vec<_> = command.get_args().map(|word| word.to_str().unwrap()).collect();
        let [_, first, .., "-p", profile, "--"] = words[..] else { panic!("{words:?}") };
        assert_eq!(first, r#"P0=/a")) (allow default) ;"#);
        assert!(!profile.contains("allow default") && !profile.contains("remote ip"));
    }
}
