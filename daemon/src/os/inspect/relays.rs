//! Finds the terminal behind a relay on this machine, such as `script` or `poetry shell`.
//!
//! A relay is known by what it does, and not by its name: it has put its terminal in raw mode, it
//! waits on both that and the master of another, and its descendants are on that other one.

use rustix::fs::{Dev, Mode, OFlags, minor};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::termios::LocalModes;

use super::family::{children, descendants};
use super::front::TooSlow;
use super::threads::ANY_MASTER;
use super::{Effort, Foreground, InnerTerminal, Query, Rawness, activity, examine, processes};
use crate::engine::Activity;

/// If the foreground's `members` are a relay, the foreground of the terminal behind it. The caller
/// has seen them wait for input.
pub fn look_behind(
    members: &[Pid],
    outer: Query,
    effort: Effort,
) -> Result<Option<Foreground>, TooSlow> {
    if outer.rawness != Rawness::Full || members.iter().all(|&pid| children(pid).is_empty()) {
        return Ok(None);
    } else if effort == Effort::Quick {
        return Err(TooSlow);
    }
    let at_work = || Ok(Some(Foreground::default()));
    let waits_on = |device| {
        let found = activity(members, Query { device, ..outer }, effort);
        matches!(found, Some((Activity::Reading | Activity::Watching, _)))
    };
    if !waits_on(ANY_MASTER) {
        // A relay may have woken since it was seen to wait, and be asleep again by now.
        let is_no_relay = waits_on(outer.device) && !waits_on(ANY_MASTER);
        return if is_no_relay { Ok(None) } else { at_work() };
    }
    let mut descendants = descendants(members);
    let on_other_terminal = |&pid: &Pid| {
        let (device, group) = controlling_terminal(pid)?;
        (device != outer.device).then_some((pid, device, group))
    };
    let Some((pid, device, group)) = descendants.iter().find_map(on_other_terminal) else {
        // Its child has not taken the terminal yet, or has just left it.
        return at_work();
    };
    descendants.retain(|&pid| processes::group_of(pid) == Some(group));
    let terminal = match open(pid, device, group) {
        Ok(terminal) => terminal,
        Err(Errno::ACCESS | Errno::PERM) => return Ok(None),
        Err(_) => return at_work(),
    };
    let mut found = examine(descendants, terminal.query, effort).ok_or(TooSlow)?;
    found.front.iter_mut().for_each(|front| front.is_relayed = true);
    found.inner.get_or_insert(terminal);
    // What has just been typed may still be on its way through the relay.
    found.pause.get_or_insert_default();
    Ok(Some(found))
}

/// The state of the terminal with this `device` number, where the process finds it.
fn open(pid: Pid, device: Dev, group: Pid) -> Result<InnerTerminal, Errno> {
    let path = format!("/proc/{pid}/root/dev/pts/{}", minor(device));
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let slave = rustix::fs::open(path, flags, Mode::empty())?;
    let settings = rustix::termios::tcgetattr(&slave)?;
    let is_line_mode = settings.local_modes.contains(LocalModes::ICANON);
    Ok(InnerTerminal {
        query: Query { group, device, is_line_mode, rawness: Rawness::of(&settings) },
        echoes: settings.local_modes.contains(LocalModes::ECHO),
        has_unread_input: rustix::io::ioctl_fionread(&slave)? > 0,
    })
}

/// The device number of the process's terminal, and that terminal's foreground group.
fn controlling_terminal(pid: Pid) -> Option<(Dev, Pid)> {
    let device = processes::stat_field(pid, 7)?;
    let group = i32::try_from(processes::stat_field(pid, 8)?).ok()?;
    Some((device, Pid::from_raw(group)?))
}
