//! A session's directory and exported variables at one moment, for a fork or a new session.

use std::path::PathBuf;
use std::sync::Arc;

use cleat_proto::Size;
use cleat_shell_integration::Shell;
use rustix::process::Pid;

use crate::os::environment::{Changes, Environment, exports, is_settable};
use crate::os::inspect::processes;
use crate::os::launch::{Inheritance, LaunchSpec};

pub struct Snapshot {
    pub launch: Arc<LaunchSpec>,
    /// The latest report of exported variables, and the kind of shell that gave it.
    pub exports: Option<(Vec<u8>, Shell)>,
    /// An earlier client's environment, if the shell has yet to take the changes since.
    pub earlier_environment: Option<Environment>,
    /// The directory at the latest mark, and the process that tells of a later `cd` or rename.
    pub directory: PathBuf,
    pub process: Option<Pid>,
    pub size: Size,
    pub watch_root: Option<PathBuf>,
}

impl Snapshot {
    /// Works out what a new process gets. That can take long, so it belongs on another thread.
    pub fn into_inheritance(self) -> Inheritance {
        let (mut environment, mut umask) = (self.launch.environment_for_commands(), None);
        if let Some((report, shell)) = &self.exports {
            // A shell passes on the variables whose names it cannot set, and does not report them.
            environment.retain(|name, _| !is_settable(&name.to_string_lossy()));
            environment.append(&mut exports::environment(report, *shell));
            umask = exports::umask(report);
            if let Some(earlier) = &self.earlier_environment {
                Changes::between(earlier, self.launch.environment()).apply(&mut environment);
            }
        }
        let moved = self.process.and_then(|shell| processes::new_directory(shell, &self.directory));
        let (directory, umask) =
            (moved.unwrap_or(self.directory), umask.unwrap_or(self.launch.umask()));
        Inheritance { source: self.launch, directory, environment, umask }
    }
}
