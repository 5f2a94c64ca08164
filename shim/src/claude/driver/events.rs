//! The hooks that tell the driver what Claude Code is doing, through a file of JSON lines.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const HOOKS: [&str; 5] =
    ["SessionStart", "UserPromptSubmit", "PermissionRequest", "Stop", "StopFailure"];

/// The part of a hook's input that the driver needs. No prompt or answer is in it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub hook_event_name: String,
    pub session_id: Option<String>,
    pub transcript_path: PathBuf,
    pub cwd: Option<String>,
    pub model: Option<serde_json::Value>,
    pub permission_mode: Option<String>,
    pub error: Option<serde_json::Value>,
    pub background_tasks: Vec<Task>,
    /// The transcript's length when the hook ran.
    pub offset: u64,
}

/// A background task, such as a subagent, that goes on after the model has stopped.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    r#type: String,
}

impl Event {
    /// Whether a subagent is still at work, in which case the model resumes when it ends.
    pub fn awaits_subagent(&self) -> bool {
        self.background_tasks.iter().any(|task| task.r#type == "subagent")
    }
}

/// Appends the hook's input on stdin to the file at `path`.
pub fn record(path: &Path) -> io::Result<()> {
    let mut event: Event = serde_json::from_reader(io::stdin().lock())?;
    event.offset = fs::metadata(&event.transcript_path).map_or(0, |transcript| transcript.len());
    File::options()
        .append(true)
        .open(path)?
        .write_all(&[serde_json::to_vec(&event)?, b"\n".into()].concat())
}

/// Reads a file of JSON lines as it grows.
pub struct Tail {
    pub path: PathBuf,
    pub offset: u64,
}

impl Tail {
    /// The whole lines that have been added. The file may not be there yet.
    pub fn read<T: DeserializeOwned>(&mut self) -> Vec<T> {
        let mut added = Vec::new();
        let _ = File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_to_end(&mut added)
        });
        added.truncate(added.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
        self.offset += added.len() as u64;
        added
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}
