//! Calls as the structs of protocol 1, for the parts of the daemon that still take those.

use super::{Attach, OnTimeout, ReadOutput, Run, SendKeys, Start, Until, View, Wait};
use crate::v1;

impl From<Wait> for v1::Wait {
    fn from(Wait { timeout, max_chars, pattern, port, until, .. }: Wait) -> Self {
        let pattern = pattern.as_deref().map(Into::into);
        Self { timeout, max_chars, pattern, port, until_exit: until == Until::Exit }
    }
}

impl From<Run> for v1::Run {
    fn from(run: Run) -> Self {
        let (wait, recover) = (run.wait().into(), run.on_timeout == OnTimeout::Recover);
        Self { command: run.command, wait, recover, exact: run.exact }
    }
}

impl From<ReadOutput> for v1::Page {
    fn from(ReadOutput { command_id, from_line, lines, grep, max_chars, .. }: ReadOutput) -> Self {
        Self { command_id, from_line, lines, grep: grep.as_deref().map(Into::into), max_chars }
    }
}

impl From<SendKeys> for v1::Keys {
    fn from(call: SendKeys) -> Self {
        Self {
            text: call.keys,
            paste: call.paste,
            press: call.press,
            enter: call.enter,
            pattern: call.pattern.as_deref().map(Into::into),
            wants_output: call.view == View::Output,
            timeout: call.timeout,
            confirm_password_prompt: call.confirm_password_prompt,
        }
    }
}

impl From<Start> for v1::Start {
    fn from(call: Start) -> Self {
        Self {
            size: call.size(),
            command: call.command.into_iter().chain(call.args).collect(),
            directory: call.cwd,
            environment: call.env,
            shell: call.shell,
            skip_rc: !call.rc,
        }
    }
}

impl From<Attach> for v1::Attach {
    fn from(call: Attach) -> Self {
        Self { size: call.size(), access: call.access, device: (call.file_system, call.inode) }
    }
}
