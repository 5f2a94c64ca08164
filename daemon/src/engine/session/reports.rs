//! What each kind of call returns, and what that uses up.

use std::collections::VecDeque;

use cleat_proto::{Field, MaxChars, Page, Refusal, ScreenFormat, State};

use super::waits::{Goal, Look, Own};
use super::{Phase, Recent, Session};
use crate::engine::outcome::Outcome;
use crate::engine::readers::{Reading, Unread};
use crate::engine::text::{Excerpt, Numbering, first_chars};
use crate::engine::transcript::Transcript;
use crate::engine::{Answer, Caller, Effect, Extract, Text};

/// The notice that the command called `name` has ended.
pub fn end_notice(name: &str, id: u64, status: i32) -> String {
    format!(
        "{name} has ended with status {status}; read_output with command_id {id} gives its output."
    )
}

/// Words the notice of a command's end, if it has ended.
fn end_notices(
    transcript: &Transcript,
    recent: &VecDeque<Recent>,
) -> impl Fn(u64) -> Option<String> {
    |id| {
        let status = transcript.entry(id)?.status?;
        let recent = recent.iter().rfind(|recent| recent.id == id);
        let name = recent.map_or("A command".into(), |recent| format!("`{}`", recent.brief));
        Some(end_notice(&name, id, status))
    }
}

/// What one reply takes from its caller's reader.
struct Reply {
    reading: Reading,
    recalled: Option<Outcome>,
    is_own: bool,
}

impl Session {
    /// Notes a write, and the command that it started.
    pub(super) fn note_write(&mut self, caller: &Caller, command: Option<u64>) {
        let end_notices = end_notices(&self.transcript, &self.recent);
        self.readers.note_write(caller, command, &self.transcript, end_notices);
    }

    fn outcome(&self, id: u64) -> Option<Outcome> {
        let details = self.recent.iter().rfind(|recent| recent.id == id)?.details.clone();
        Some(Outcome { entry: self.transcript.entry(id)?.clone(), details })
    }

    pub(super) fn has_unreported_end(&mut self, caller: &Caller) -> bool {
        self.readers.watched_by(caller.client).is_some_and(|id| self.outcome(id).is_some())
    }

    /// If the command that the caller last saw running has ended: the news.
    pub(super) fn take_unreported(&mut self, caller: &Caller) -> Option<String> {
        self.readers.take_end(caller.client, end_notices(&self.transcript, &self.recent))
    }

    pub(super) fn reply(
        &mut self,
        caller: Caller,
        goal: Goal,
        recalled: Option<Outcome>,
        state: State,
    ) {
        if matches!(goal, Goal::Look(Look::Describe)) {
            return self.describe(caller, state);
        }
        self.is_resumed = false;
        let latest = recalled.as_ref().map(|outcome| outcome.entry.id);
        let latest =
            latest.or(self.current_command()).or(self.recent.back().map(|recent| recent.id));
        let reading = self.readers.begin_reply(&caller, &self.transcript);
        let mut owned = Reply { reading, recalled, is_own: goal.started().is_some() };
        let reply = &mut owned;
        let matched = match &goal {
            Goal::Command { sought, .. } => {
                sought.as_ref().map(|sought| Field::Matched(sought.matched))
            }
            Goal::Keys(keying) => keying.matched.map(Field::Matched),
            _ => None,
        };
        let mut result = match goal {
            Goal::Look(Look::Describe) => Ok(Answer::default()),
            Goal::Look(Look::Stored(page)) => self.stored(reply, page, state),
            Goal::Look(Look::Screen(format, scrollback)) => {
                Ok(self.look(format, scrollback, state))
            }
            Goal::Started { .. } => {
                let answer = self.look(ScreenFormat::Plain, 0, state);
                Ok(Answer { command: latest.filter(|_| state == State::Exited), ..answer })
            }
            Goal::Keys(mut keying) => {
                self.finish_keys(&caller, &mut keying);
                let command = latest.filter(|id| *id >= keying.first_command);
                if keying.wants_output {
                    Ok(self.unread(reply, command, MaxChars::default(), state))
                } else {
                    let answer = self.screen(ScreenFormat::Plain, 0);
                    Ok(self.with_status(answer, reply, command, state))
                }
            }
            Goal::Command { id: Some(id), max_chars, own: Some(own), .. } => {
                Ok(self.own_result(reply, id, max_chars, *own, state))
            }
            Goal::Command { id, max_chars, .. } => {
                Ok(self.unread(reply, id.or(latest), max_chars, state))
            }
            Goal::Output { max_chars, .. } => Ok(self.unread(reply, latest, max_chars, state)),
            Goal::Stream { id, .. } => {
                Ok(self.with_status(Answer::default(), reply, Some(id), state))
            }
            Goal::Recovery { command } => {
                Ok(self.unread(reply, command.or(latest), MaxChars::default(), state))
            }
        };
        if let Ok(answer) = &mut result {
            answer.report.0.extend(matched);
            let (notices, files_of) = reply.reading.take_notices(
                answer.command,
                self.current_command(),
                end_notices(&self.transcript, &self.recent),
                (state == State::Password).then(|| self.way_in()),
            );
            answer.ended.splice(..0, files_of);
            answer.report.add_notices(notices);
        }
        self.readers.end_reply(self.now, owned.reading);
        self.effects.push_back(Effect::Reply(caller.call, result));
    }

    fn describe(&mut self, caller: Caller, state: State) {
        let mut answer = Answer::default();
        answer
            .report
            .0
            .extend([Field::State(state), Field::Cwd(self.directory.to_string_lossy().into())]);
        answer.report.0.extend(self.current().map(|(_, brief)| Field::Command(brief.into())));
        answer.report.0.extend(self.nesting.opener().map(|opener| Field::Inside(opener.into())));
        answer.report.0.extend(self.exit_status().map(|status| Field::ExitCode(Some(status))));
        let since = self.running.as_ref().map_or(self.ended, |command| command.started);
        answer.report.push(Field::AgeMs((self.now - since).as_millis() as u64));
        self.effects.push_back(Effect::Reply(caller.call, Ok(answer)));
    }

    fn screen(&mut self, format: ScreenFormat, scrollback: u32) -> Answer {
        let mut answer = Answer::default();
        let (col, row) = self.terminal.cursor();
        let text = self.terminal.text_with(scrollback as usize, format == ScreenFormat::Ansi);
        answer.report.0.extend([Field::Screen(text), Field::Cursor(col, row)]);
        answer.report.0.extend(self.highlighted());
        answer.picture = (format == ScreenFormat::Png).then(|| self.terminal.picture());
        answer
    }

    fn highlighted(&mut self) -> Option<Field> {
        Some(self.terminal.highlighted()).filter(|runs| !runs.is_empty()).map(Field::Highlighted)
    }

    /// The result of `read_screen`.
    fn look(&mut self, format: ScreenFormat, scrollback: u32, state: State) -> Answer {
        let mut answer = self.screen(format, scrollback);
        answer.report.0.extend([Field::Size(self.size()), Field::State(state)]);
        answer.report.0.extend(self.exit_status().map(|status| Field::ExitCode(Some(status))));
        answer
    }

    /// Adds how `command` stands, with the details of its end if the caller has not had them.
    fn with_status(
        &mut self,
        answer: Answer,
        reply: &mut Reply,
        command: Option<u64>,
        state: State,
    ) -> Answer {
        let mut answer = self.with_bare_status(answer, reply, command, state);
        let outcome = match reply.recalled.take_if(|outcome| Some(outcome.entry.id) == command) {
            Some(outcome) => {
                reply.reading.repeat_details(outcome.entry.id);
                Some(outcome)
            }
            None => command
                .and_then(|id| self.outcome(id))
                .filter(|outcome| reply.reading.take_details(outcome, reply.is_own)),
        };
        if let Some(Outcome { entry, details }) = outcome {
            let fields = &mut answer.report.0;
            fields.extend(details.directory.map(|path| Field::Cwd(path.to_string_lossy().into())));
            fields.extend(details.duration_ms.map(Field::DurationMs));
            fields.extend(details.pipeline.map(Field::Pipestatus));
            fields.extend(details.recovered.map(Field::Recovered));
            fields.extend(
                (details.forged_marks > 0).then_some(Field::SpoofedMarks(details.forged_marks)),
            );
            answer.ended.push(entry.id);
        }
        answer
    }

    fn with_bare_status(
        &self,
        mut answer: Answer,
        reply: &Reply,
        command: Option<u64>,
        state: State,
    ) -> Answer {
        let recalled = reply.recalled.as_ref().filter(|outcome| Some(outcome.entry.id) == command);
        let status = command.map_or(self.exit_status(), |id| self.entry(id, recalled)?.status);
        let unfinished = command.filter(|id| self.is_current(*id));
        let completed = if command.is_some() {
            unfinished.is_none()
        } else {
            matches!(state, State::Idle | State::Exited)
        };
        let fields = &mut answer.report.0;
        fields.extend([Field::ExitCode(status), Field::Completed(completed), Field::State(state)]);
        fields.extend(unfinished.map(Field::CommandId));
        answer.command = command;
        let inside = match recalled.cloned().or_else(|| self.outcome(command?)) {
            Some(outcome) => outcome.details.inside,
            None => self
                .nesting
                .opener()
                .filter(|_| unfinished.is_some() || command.is_none())
                .map(Into::into),
        };
        fields.extend(inside.map(Field::Inside));
        answer
    }

    /// The result for the call that started command `id`.
    fn own_result(
        &mut self,
        reply: &mut Reply,
        id: u64,
        max_chars: MaxChars,
        own: Own,
        state: State,
    ) -> Answer {
        let entry = self.entry(id, reply.recalled.as_ref());
        let mut answer = self.with_status(Answer::default(), reply, Some(id), state);
        let Some(entry) = entry else {
            let text = first_chars(&self.terminal.text(), max_chars.get()).into();
            answer.text = Some(Text::Captured(Excerpt { text, cut_from: None }));
            let cause = if self.phase == Phase::Starting {
                "is still starting"
            } else {
                "has not taken the command yet"
            };
            let step =
                if state == State::Running { "call wait_for" } else { "answer it with send_keys" };
            answer.report.add_notices([format!(
                "The shell {cause}, and stdout is its screen. The command will run once it is \
                 ready: {step}."
            )]);
            return answer;
        };
        let extract = Extract {
            ranges: vec![entry.range.clone()],
            cols: entry.cols,
            in_alternate_screen: false,
        };
        let numbering = Numbering::Command { id, lines_before: 0 };
        answer.text = Some(match own.capture {
            Some(capture) => Text::Captured(capture.finish().finish(numbering)),
            None => Text::Recalled(extract.clone(), max_chars),
        });
        reply.reading.skip_command_output(entry.range.end, self.terminal.in_alternate_screen());
        if own.exact {
            answer.exact = Some((extract, max_chars));
        }
        if state == State::Tui {
            answer.report.push(Field::Screen(self.terminal.text()));
            answer.report.0.extend(self.highlighted());
        }
        answer
    }

    /// Everything that the caller has not had, and how `command` stands.
    fn unread(
        &mut self,
        reply: &mut Reply,
        command: Option<u64>,
        max_chars: MaxChars,
        state: State,
    ) -> Answer {
        let Unread { parts, in_alternate_screen } =
            reply.reading.take_output(&self.transcript, self.terminal.in_alternate_screen());
        let (owners, ranges): (Vec<_>, Vec<_>) = parts.into_iter().unzip();

        let only_owner = owners.first().filter(|first| owners.iter().all(|owner| owner == *first));
        let entry = only_owner.and_then(|id| self.transcript.entry(*id));
        let continues =
            entry.map(|entry| (entry.id, self.transcript.stored(entry, ranges[0].start)));
        let extract = Extract { ranges, cols: self.size().cols.get(), in_alternate_screen };
        let text = Some(Text::Unread { extract, continues, max_chars });
        self.with_status(Answer { text, ..Answer::default() }, reply, command, state)
    }

    fn stored(&mut self, reply: &mut Reply, page: Page, state: State) -> Result<Answer, Refusal> {
        let entry = self.transcript.find(page.command_id).map_err(Refusal::Other)?;
        let (id, extract) = (entry.id, self.transcript.stored(entry, u64::MAX));
        let answer = Answer { text: Some(Text::Stored(extract, page)), ..Answer::default() };
        // The details of an end that the caller was not waiting for are no news.
        Ok(if reply.reading.is_watching(id) || reply.recalled.is_some() {
            self.with_status(answer, reply, Some(id), state)
        } else {
            self.with_bare_status(answer, reply, Some(id), state)
        })
    }
}
