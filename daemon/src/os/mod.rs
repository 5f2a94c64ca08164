//! Everything that touches terminals, processes, sockets and `/proc`. All of the daemon's
//! `unsafe` code is here.
#![allow(unsafe_code)]

pub mod allocator;
pub mod channel;
pub mod clock;
pub mod environment;
pub mod folder_watch;
pub mod fork;
pub mod inspect;
pub mod keeper;
pub mod keeper_link;
pub mod kept;
pub mod launch;
pub mod limits;
pub mod output_pipes;
pub mod own_program;
pub mod pty;
pub mod sandbox;
pub mod scopes;
pub mod shared_memory;
pub mod socket;
pub mod spawn;
mod spin_wait;
pub mod ssh_agent;
pub mod startup;
pub mod stdin_pipe;
pub mod update_pipe;
pub mod watch;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

/// Makes `link` lead to `target`, with no moment in which it is missing.
fn replace_link(link: &Path, target: &Path) -> std::io::Result<()> {
    if fs::read_link(link).is_ok_and(|old| old == target) {
        return Ok(());
    }
    let draft = link.with_extension("new");
    let _ = fs::remove_file(&draft);
    symlink(target, &draft)?;
    fs::rename(draft, link)
}
