//! What the hooks report in their marks, and how each kind's fields are read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// What a shell reports.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mark {
    /// `A`: the prompt hooks are done, and the line editor is next.
    Prompt {
        /// The shell's directory.
        directory: PathBuf,
    },
    /// `C`: the command on offer starts.
    Start,
    /// `T`: a command that was typed starts.
    Typed {
        /// Its text.
        text: String,
        /// False if the text may be that of an earlier command.
        certain: bool,
    },
    /// `E`: what follows is the shell's own output, though the end mark is still to come.
    OutputEnd,
    /// `D`: the command has ended. The shell now waits for a line on its reply pipe.
    End(End),
    /// `P`: the shell's answer to [`ASIDE_KEY`](crate::ASIDE_KEY), or a nested shell's to a line.
    Answer(String),
    /// `X`: the shell is about to exit.
    Exiting {
        /// Its directory.
        directory: PathBuf,
    },
}

impl Mark {
    /// The notice for the session's clients, if that is what this mark carries. It is an
    /// [`Answer`](Self::Answer) of its own form, because this type cannot gain a variant.
    pub fn notice(&self) -> Option<String> {
        let Self::Answer(answer) = self else { return None };
        let text = percent_decode(answer.strip_prefix("notice;")?.as_bytes());
        Some(String::from_utf8_lossy(&text).into())
    }
}

/// How a command ended.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct End {
    /// Its status.
    pub status: i32,
    /// The statuses in its last pipeline, where known.
    pub pipeline: Vec<i32>,
    /// Whether the shell has background jobs.
    pub has_jobs: bool,
    /// The shell's directory.
    pub directory: PathBuf,
}

/// The mark with the letter `kind`, unless that is unknown or a field is missing.
pub(crate) fn parse(kind: u8, fields: &[u8]) -> Option<Mark> {
    let path = |field| PathBuf::from(OsString::from_vec(percent_decode(field)));
    let numbers = |field| -> Vec<i32> {
        String::from_utf8_lossy(field).split(' ').filter_map(|word| word.parse().ok()).collect()
    };
    let split = |count| fields.splitn(count, |&byte| byte == b';');
    Some(match kind {
        b'A' => Mark::Prompt { directory: path(fields) },
        b'X' => Mark::Exiting { directory: path(fields) },
        b'P' => Mark::Answer(String::from_utf8_lossy(fields).into()),
        b'C' => Mark::Start,
        b'E' => Mark::OutputEnd,
        b'T' => {
            let mut fields = split(2);
            let certain = fields.next()? == b"new";
            Mark::Typed {
                certain,
                text: String::from_utf8_lossy(&percent_decode(fields.next()?)).into(),
            }
        }
        b'D' => {
            let mut fields = split(4);
            Mark::End(End {
                // The shell waits for an answer to every end mark, so none may be dropped.
                status: numbers(fields.next()?).first().copied().unwrap_or(1),
                pipeline: numbers(fields.next()?),
                has_jobs: !fields.next()?.is_empty(),
                directory: path(fields.next()?),
            })
        }
        _ => return None,
    })
}

/// Replaces each `%` and two hex digits with their byte, and leaves any other `%` as it is.
fn percent_decode(mut field: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::with_capacity(field.len());
    while let [first, rest @ ..] = field {
        field = rest;
        if let (b'%', [high, low, rest @ ..]) = (first, rest)
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            field = rest;
        } else {
            bytes.push(*first);
        }
    }
    bytes
}
