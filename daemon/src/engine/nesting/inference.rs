//! What the screen says where the kernel cannot: behind a relay, and at a nested shell's prompt.

use std::time::Duration;

use super::{Awaited, Front};
use crate::engine::launchers::{Launcher, Prompt};
use crate::engine::probe::{Activity, ProbeResult};
use crate::engine::screen::Screen;
use crate::engine::view::View;

/// How long a question behind a relay must stand before it is believed. Work prints `step: ` too.
const QUESTION_TIME: Duration = Duration::from_millis(300);

/// The kernel cannot see past a relay such as ssh, so this infers the activity from the prompt.
pub fn infer_behind_relay(mut probe: ProbeResult, view: &View, screen: &Screen) -> ProbeResult {
    if probe.launcher != Some(Launcher::Relay)
        || probe.hides_input()
        || probe.activity == Activity::Working
    {
        return probe;
    }
    let prompt = screen.prompt();
    // A relay's own question, such as ssh's about a host key.
    if probe.canonical && probe.activity == Activity::Reading && prompt.is_some() {
        return probe;
    }
    // One that leaves the terminal in line mode and only watches it runs a batch job.
    let prompt = prompt.filter(|_| !probe.canonical || probe.activity != Activity::Watching);
    probe.activity = Activity::Relayed(prompt);
    probe.input_pending |= view.awaits_output;
    let at_own_prompt = view.is_at_prompt() && !view.line.is_dirty;
    let is_sure = at_own_prompt || matches!(prompt, Some(Prompt::Shell | Prompt::Password));
    probe.pause = (!is_sure).then_some(QUESTION_TIME);
    probe
}

/// Whether the innermost shell's line editor has the terminal, and not some program.
pub fn is_at_editor(probe: &ProbeResult, view: &View, screen: &Screen) -> bool {
    if view.is_nested() {
        !view.line.has_entered || awaits_command(probe) || screen.shows_shell_prompt()
    } else {
        probe.at_editor()
    }
}

/// Whether a probe shows that the editor is open, and whether it has finished drawing.
pub fn judge_prompt(view: &View, screen: &Screen) -> (bool, bool) {
    let Some(probe) = view.probe.as_ref().filter(|_| view.is_at_prompt() && view.at_editor) else {
        return (false, false);
    };
    // A nested shell marks its prompt ahead of the user's hooks, so the mark does not tell.
    let is_plausible = !view.is_nested()
        || view.line.is_dirty
        || awaits_command(probe)
        || screen.shows_shell_prompt();
    (!probe.stale && (is_plausible || view.is_settled()), is_plausible && view.is_settled())
}

/// Whether the kernel has found a shell at its prompt.
fn awaits_command(probe: &ProbeResult) -> bool {
    let shell = probe.front.as_ref().and_then(Front::shell);
    shell.is_some_and(|shell| shell.awaits == Awaited::Command)
}
