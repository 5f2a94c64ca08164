//! Finds the program that gets what is typed at a terminal, also behind a relay on this machine.

use std::path::Path;

use cleat_proto::SessionId;
use cleat_shell_integration::Shell;
use rustix::process::Pid;

use super::{Effort, Query, Rawness, activity, processes};
use crate::engine::{
    Activity, Awaited, Front, LocalShell, Multiplexer, Program, is_interactive, is_shell,
};

/// The look needs more than [`Effort::Quick`].
pub struct TooSlow;

/// The one of the foreground's `members` that has the terminal, given what they do together.
pub fn find(
    members: &[Pid],
    doing: Activity,
    query: Query,
    effort: Effort,
) -> Result<Option<Front>, TooSlow> {
    let front = |pid: Pid, name, program| Front {
        process: pid.as_raw_pid() as u32,
        name,
        is_relayed: false,
        program,
    };
    // screen hands the terminal to its server, so no foreground process need be reading it.
    if query.rawness != Rawness::Cooked {
        let multiplexer = |&pid: &Pid| Some((pid, Multiplexer::named(&processes::name(pid)?)?));
        if let Some((pid, found)) = members.iter().find_map(multiplexer) {
            return Ok(Some(front(pid, found.name.into(), Program::Multiplexer(found))));
        }
    }
    let reader = match (doing, members) {
        (Activity::Reading | Activity::Watching | Activity::Unknown, &[only]) => Some(only),
        (Activity::Reading | Activity::Watching, _) => only_reader(members, query, effort)?,
        _ => None,
    };
    let Some((pid, name)) = reader.and_then(|pid| Some((pid, processes::name(pid)?))) else {
        return Ok(None);
    };
    let program = local_shell(pid, &name, query, effort)?.map_or(Program::Other, Program::Shell);
    Ok(Some(front(pid, name, program)))
}

/// The member that waits on the terminal, if exactly one does. There can be several members even at
/// a prompt: a shell shares its group with what its start-up files and prompt hooks run.
fn only_reader(members: &[Pid], query: Query, effort: Effort) -> Result<Option<Pid>, TooSlow> {
    let mut readers = Vec::new();
    for &pid in members {
        let (doing, _) = activity(&[pid], query, effort).ok_or(TooSlow)?;
        readers.extend((doing != Activity::Working).then_some(pid));
    }
    Ok(readers.pop().filter(|_| readers.is_empty()))
}

/// What is known of the process, if it is an interactive shell.
#[cfg(target_os = "linux")]
fn local_shell(
    pid: Pid,
    name: &str,
    query: Query,
    effort: Effort,
) -> Result<Option<LocalShell>, TooSlow> {
    use super::shell_state;

    // `sh` is a link, and `exec -a` gives a program any name.
    let Ok(executable) = std::fs::read_link(format!("/proc/{pid}/exe")) else { return Ok(None) };
    let executable = executable.to_string_lossy();
    let executable = Path::new(executable.trim_end_matches(" (deleted)"));
    let kind = Shell::of(executable);
    let program = kind.map_or_else(|| name.into(), |kind| kind.to_string());
    if !is_shell(&program) {
        return Ok(None);
    }
    let arguments = processes::arguments(pid);
    if !is_interactive(&program, arguments.iter().skip(1).map(String::as_str)) {
        return Ok(None);
    }
    let is_launched_by_cleat = kind.is_some_and(|kind| {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        kind.is_launched_with_hooks(&arguments, &environment)
    });
    let (instance, awaits) = match effort {
        // Its marks tell what it does.
        _ if is_launched_by_cleat => (None, Awaited::Unknown),
        Effort::Quick => return Err(TooSlow),
        Effort::Full => (
            shell_state::instance(pid),
            shell_state::awaited(pid, kind, executable, query.is_line_mode),
        ),
    };
    Ok(Some(LocalShell { kind, instance, is_launched_by_cleat, awaits }))
}

/// Without `/proc`, only the name is left to go by.
#[cfg(not(target_os = "linux"))]
fn local_shell(pid: Pid, name: &str, _: Query, _: Effort) -> Result<Option<LocalShell>, TooSlow> {
    let (kind, awaits) = (Shell::of(Path::new(name)), Awaited::Unknown);
    let shell = LocalShell { kind, instance: None, is_launched_by_cleat: false, awaits };
    let arguments = processes::arguments(pid);
    let arguments = arguments.iter().skip(1).map(String::as_str);
    Ok((is_shell(name) && is_interactive(name, arguments)).then_some(shell))
}

/// The multiplexers that the `shell` of `session` has started, and that have left its terminal.
#[cfg(target_os = "linux")]
pub fn multiplexer_servers(shell: Pid, session: SessionId) -> Vec<Pid> {
    let start_time = |pid| processes::stat_field(pid, 22);
    let Some(shell_start) = start_time(shell) else { return Vec::new() };
    let is_server = |&pid: &Pid| {
        // screen's server has its name in capitals.
        processes::name(pid).is_some_and(|name| Multiplexer::named(&name.to_lowercase()).is_some())
            && processes::session_of(pid) != Some(shell)
            && start_time(pid) >= Some(shell_start)
            && processes::is_inside(pid, session)
    };
    processes::all().filter(is_server).collect()
}

/// Without `/proc`, they cannot be told from a person's.
#[cfg(not(target_os = "linux"))]
pub fn multiplexer_servers(_: Pid, _: SessionId) -> Vec<Pid> {
    Vec::new()
}
