//! What each kind of call returns, and what that uses up.

use std::time::Duration;

use cleat_proto::{Field, MaxChars, Page, Refusal, Role, ScreenFormat, State};

use super::waits::{Goal, Look, Own};
use super::{Outcome, Phase, Session};
use crate::engine::readers::Reader;
use crate::engine::text::{Excerpt, Numbering, first_chars};
use crate::engine::transcript::Position;
use crate::engine::{Answer, Caller, Effect, Extract, Text};

/// The notice that the command called `name` has ended.
pub fn end_notice(name: &str, id: u64, status: i32) -> String {
    format!(
        "{name} has ended with status {status}; read_output with command_id {id} gives its output."
    )
}

impl Session {
    /// A client's view of the session. A new client starts at the latest command.
    pub(super) fn reader(&mut self, caller: &Caller) -> &mut Reader {
        let latest = self.transcript.entries().last().map_or(0, |entry| entry.range.start);
        self.readers.of(caller.client, Position::at(latest))
    }

    /// Notes a write, and the command that it started.
    pub(super) fn note_write(&mut self, caller: &Caller, command: Option<u64>) {
        if let Some(news) = command.and_then(|_| self.take_news(caller, None)) {
            self.reader(caller).news.push(news);
        }
        let reader = self.reader(caller);

        reader.watching = command.or(reader.watching);
        (reader.heard_elsewhere, reader.knows_way_in) = (false, false);
    }

    fn outcome(&self, id: u64) -> Option<&Outcome> {
        self.outcomes.iter().rfind(|outcome| outcome.id == id)
    }

    pub(super) fn has_unreported_end(&mut self, caller: &Caller) -> bool {
        self.reader(caller).watching.is_some_and(|id| self.outcome(id).is_some())
    }

    /// If the command that the caller last saw running has ended, and is not `except`: the news.
    pub(super) fn take_unreported(
        &mut self,
        caller: &Caller,
        except: Option<u64>,
    ) -> Option<String> {
        let id = self.reader(caller).watching.filter(|id| Some(*id) != except)?;
        let status = self.transcript.entry(id)?.status?;
        let reader = self.reader(caller);
        reader.watching = None;
        reader.unlisted.push(id);
        let name =
            self.outcome(id).map_or("A command".into(), |outcome| format!("`{}`", outcome.brief));
        Some(end_notice(&name, id, status))
    }

    /// As [`Session::take_unreported`], but not if the caller has had the news elsewhere.
    fn take_news(&mut self, caller: &Caller, except: Option<u64>) -> Option<String> {
        let news = self.take_unreported(caller, except);
        news.filter(|_| !std::mem::take(&mut self.reader(caller).heard_elsewhere))
    }

    pub(super) fn reply(&mut self, caller: Caller, goal: Goal, state: State) {
        if !matches!(goal, Goal::Look(Look::Describe)) {
            self.reader(&caller).note_call(caller.sequence);
            self.is_resumed = false;
        }
        let latest =
            self.current().map(|(id, _)| id).or(self.outcomes.back().map(|outcome| outcome.id));
        let matched = match &goal {
            Goal::Command { sought, .. } => {
                sought.as_ref().map(|sought| Field::Matched(sought.matched))
            }
            Goal::Keys(keying) => keying.matched.map(Field::Matched),
            _ => None,
        };
        let mut result = match goal {
            Goal::Look(Look::Describe) => return self.describe(caller, state),
            Goal::Look(Look::Stored(page)) => self.stored(&caller, page, state),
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
                    Ok(self.unread(&caller, command, MaxChars::default(), state))
                } else {
                    let answer = self.screen(ScreenFormat::Plain, 0);
                    Ok(self.with_status(answer, &caller, command, state))
                }
            }
            Goal::Command { id: Some(id), max_chars, own: Some(own), .. } => {
                Ok(self.own_result(&caller, id, max_chars, *own, state))
            }
            Goal::Command { id, max_chars, .. } => {
                Ok(self.unread(&caller, id.or(latest), max_chars, state))
            }
            Goal::Output { max_chars, .. } => Ok(self.unread(&caller, latest, max_chars, state)),
            Goal::Stream { id, .. } => {
                Ok(self.with_status(Answer::default(), &caller, Some(id), state))
            }
            Goal::Recovery { command } => {
                Ok(self.unread(&caller, command.or(latest), MaxChars::default(), state))
            }
        };
        if let Ok(answer) = &mut result {
            answer.report.0.extend(matched);
            let unreported = self.take_news(&caller, answer.command);
            let current = self.current().map(|(id, _)| id);
            let reader = self.reader(&caller);
            answer.ended.splice(..0, reader.unlisted.drain(..));
            reader.watching = current.or(reader.watching.filter(|id| Some(*id) != answer.command));
            answer
                .report
                .add_notices(std::mem::take(&mut reader.news).into_iter().chain(unreported));
            answer.report.add_notices(self.readers.take_notices(caller.client, caller.role));
            let asks_password = state == State::Password && caller.role == Role::Agent;
            if !std::mem::replace(&mut self.reader(&caller).knows_way_in, asks_password)
                && asks_password
            {
                answer.report.add_notices([self.way_in()]);
            }
        }
        if caller.role == Role::Person {
            self.readers.remove(caller.client);
        }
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
        mut answer: Answer,
        caller: &Caller,
        command: Option<u64>,
        state: State,
    ) -> Answer {
        let status = command.map_or(self.exit_status(), |id| self.transcript.entry(id)?.status);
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
        let inside = match command.and_then(|id| self.outcome(id)) {
            Some(outcome) => outcome.inside.as_deref(),
            None => self.nesting.opener().filter(|_| unfinished.is_some() || command.is_none()),
        };
        fields.extend(inside.map(|opener| Field::Inside(opener.into())));

        let reported = self.reader(caller).reported;
        if let Some(outcome) = command.filter(|id| *id != reported).and_then(|id| self.outcome(id))
        {
            fields.extend(
                outcome.directory.as_ref().map(|path| Field::Cwd(path.to_string_lossy().into())),
            );
            if outcome.duration >= Duration::from_secs(1) {
                fields.push(Field::DurationMs(outcome.duration.as_millis() as u64));
            }
            fields.extend(outcome.pipeline.clone().map(Field::Pipestatus));
            fields.extend(outcome.recovered.map(Field::Recovered));
            fields.extend(
                (outcome.forged_marks > 0).then_some(Field::SpoofedMarks(outcome.forged_marks)),
            );
            answer.ended.push(outcome.id);
            let id = outcome.id;
            self.reader(caller).reported = id;
        }
        answer
    }

    /// The result for the call that started command `id`.
    fn own_result(
        &mut self,
        caller: &Caller,
        id: u64,
        max_chars: MaxChars,
        own: Own,
        state: State,
    ) -> Answer {
        let mut answer = self.with_status(Answer::default(), caller, Some(id), state);
        let Some(entry) = self.transcript.entry(id).cloned() else {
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
        let in_alternate_screen = self.terminal.in_alternate_screen();
        let position = &mut self.reader(caller).position;
        *position = Position { commands: entry.range.end, in_alternate_screen, ..*position };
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
        caller: &Caller,
        command: Option<u64>,
        max_chars: MaxChars,
        state: State,
    ) -> Answer {
        let (end, in_alternate_screen) =
            (self.transcript.end(), self.terminal.in_alternate_screen());
        let caught_up = Position { commands: end, background: end, in_alternate_screen };
        let position = std::mem::replace(&mut self.reader(caller).position, caught_up);
        let (owners, ranges): (Vec<_>, Vec<_>) = self.transcript.unread(position).unzip();

        let only_owner = owners.first().filter(|first| owners.iter().all(|owner| owner == *first));
        let entry = only_owner.and_then(|id| self.transcript.entry(*id));
        let continues =
            entry.map(|entry| (entry.id, self.transcript.stored(entry, ranges[0].start)));
        let in_alternate_screen = position.in_alternate_screen
            && ranges.first().is_some_and(|range| range.start == position.commands);
        let extract = Extract { ranges, cols: self.size().cols.get(), in_alternate_screen };
        let text = Some(Text::Unread { extract, continues, max_chars });
        self.with_status(Answer { text, ..Answer::default() }, caller, command, state)
    }

    fn stored(&mut self, caller: &Caller, page: Page, state: State) -> Result<Answer, Refusal> {
        let entry = self.transcript.find(page.command_id).map_err(Refusal::Other)?;
        let (id, extract) = (entry.id, self.transcript.stored(entry, u64::MAX));
        let answer = Answer { text: Some(Text::Stored(extract, page)), ..Answer::default() };
        let watched = self.reader(caller).watching == Some(id);
        if watched {
            return Ok(self.with_status(answer, caller, Some(id), state));
        }
        // The details of an end that the caller was not waiting for are no news.
        let reported = std::mem::replace(&mut self.reader(caller).reported, id);
        let answer = self.with_status(answer, caller, Some(id), state);
        self.reader(caller).reported = reported;
        Ok(answer)
    }
}
