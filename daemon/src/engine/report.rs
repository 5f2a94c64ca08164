//! What each kind of call returns.
//!
//! A [`Reporter`] only reads the session. What the result uses up, it takes from a [`Reading`].

use std::path::Path;

use cleat_proto::v2::{Field, ReadOutput, Refusal};
use cleat_proto::{MaxChars, ScreenFormat, State};

use super::commands::Commands;
use super::keys::password_hint;
use super::outcome::Outcome;
use super::readers::{Reading, Unread};
use super::screen::Screen;
use super::shell_state::Phase;
use super::text::{Digest, Excerpt, Numbering, SplitRenderer, first_chars, share_limit};
use super::view::View;
use super::{Answer, Entry, Extract, Text};

/// What a result is to hold.
pub enum Subject {
    /// The output of a command that the call gave.
    Own {
        id: u64,
        max_chars: MaxChars,
        own: Box<OwnOutput>,
    },
    /// Everything that the caller has not had, and how a command stands. `None` is the latest.
    Unread {
        command: Option<u64>,
        max_chars: MaxChars,
    },
    /// How a command stands whose output has been streamed.
    Streamed {
        id: u64,
        is_own: bool,
    },
    /// The screen or the unread output, and how any command from `first_command` on stands.
    Keys {
        first_command: u64,
        wants_output: bool,
    },
    /// A new shell's or program's screen.
    FirstScreen,
    /// The screen, after this many earlier rows.
    Screen(ScreenFormat, u32),
    Stored(ReadOutput),
    /// The state, directory and command. It uses up nothing that is unread.
    Description,
}

/// How the call that gave a command gets its output.
pub struct OwnOutput {
    /// Renders the output as it arrives, so that nothing is left to do at the end. A retry has
    /// missed the start, and reads the log instead.
    pub capture: Option<SplitRenderer<Digest>>,
    pub exact: bool,
}

pub struct Reporter<'a> {
    pub view: &'a View,
    pub state: State,
    pub commands: &'a Commands,
    pub screen: &'a Screen,
    /// The command that opened the innermost nested shell.
    pub opener: Option<&'a str>,
    pub attach_command: &'a str,
    /// For a retry: the end that its first attempt reported, or would have.
    pub recalled: Option<Outcome>,
}

impl Reporter<'_> {
    /// The result for [`Subject::Description`], of a shell in `directory` with this `command`.
    pub fn describe(&self, directory: &Path, command: Option<&str>) -> Answer {
        let mut answer = Answer::default();
        let fields = &mut answer.report.0;
        fields.extend([Field::State(self.state), Field::Cwd(directory.to_string_lossy().into())]);
        fields.extend(command.map(|brief| Field::Command(brief.into())));
        fields.extend(self.opener.map(|opener| Field::Inside(opener.into())));
        fields.extend(self.exit_status().map(|status| Field::ExitCode(Some(status))));
        fields
            .extend(self.view.last_ended.map(|_| Field::LastExitCode(self.commands.last_status())));
        fields.push(Field::AgeMs((self.view.now - self.commands.last_change()).as_millis() as u64));
        answer
    }

    /// The result for any other subject. If the call had a pattern or a port, it has `matched`.
    pub fn answer(
        &self,
        subject: Subject,
        matched: Option<bool>,
        reading: &mut Reading,
    ) -> Result<Answer, Refusal> {
        let mut answer = self.body(subject, reading)?;
        answer.report.0.extend(matched.map(Field::Matched));
        let (notices, files_of) = reading.take_notices(
            answer.command,
            self.view.current(),
            |id| self.commands.end_notice(id),
            (self.state == State::Password).then(|| password_hint(self.attach_command)),
        );
        answer.report.add_notices(notices);
        answer.ended.splice(..0, files_of);
        Ok(answer)
    }

    fn body(&self, subject: Subject, reading: &mut Reading) -> Result<Answer, Refusal> {
        let recalled = self.recalled.as_ref().map(|outcome| outcome.entry.id);
        let latest = recalled.or(self.view.current()).or(self.view.last_ended);
        let (answer, command) = match subject {
            Subject::Own { id, max_chars, own } => {
                return Ok(self.own_result(id, max_chars, *own, reading));
            }
            Subject::Stored(page) => return self.stored(page, reading),
            Subject::Screen(format, scrollback) => return Ok(self.whole_screen(format, scrollback)),
            Subject::FirstScreen | Subject::Description => {
                let command = latest.filter(|_| self.state == State::Exited);
                return Ok(Answer { command, ..self.whole_screen(ScreenFormat::Plain, 0) });
            }
            Subject::Unread { command, max_chars } => {
                (self.unread(max_chars, reading), command.or(latest))
            }
            Subject::Streamed { id, is_own } => {
                let answer = self.with_details(
                    self.with_status(Answer::default(), Some(id)),
                    is_own,
                    reading,
                );
                return Ok(self.with_missing_end(answer, id));
            }
            Subject::Keys { first_command, wants_output } => {
                let answer = if wants_output {
                    self.unread(MaxChars::default(), reading)
                } else {
                    self.screen(ScreenFormat::Plain, 0)
                };
                (answer, latest.filter(|id| *id >= first_command))
            }
        };
        Ok(self.with_details(self.with_status(answer, command), false, reading))
    }

    fn exit_status(&self) -> Option<i32> {
        (self.view.phase == Phase::Exited).then(|| self.commands.last_status())
    }

    fn recalled(&self, id: u64) -> Option<&Outcome> {
        self.recalled.as_ref().filter(|outcome| outcome.entry.id == id)
    }

    fn outcome(&self, id: u64) -> Option<Outcome> {
        self.recalled(id).cloned().or_else(|| self.commands.outcome(id))
    }

    /// Adds how `command` stands, or the session if there is none.
    fn with_status(&self, mut answer: Answer, command: Option<u64>) -> Answer {
        let (status, is_complete) = match command {
            Some(id) => {
                let entry = self.commands.entry(id, self.recalled(id));
                (entry.and_then(|entry| entry.status), !self.view.is_current(id))
            }
            None => (self.exit_status(), matches!(self.state, State::Idle | State::Exited)),
        };
        let inside = match command.filter(|_| is_complete) {
            Some(id) => self.outcome(id).and_then(|outcome| outcome.details.inside),
            None => self.opener.map(String::from),
        };
        let fields = &mut answer.report.0;
        fields.extend([
            Field::ExitCode(status),
            Field::Completed(is_complete),
            Field::State(self.state),
        ]);
        fields.extend(command.filter(|_| !is_complete).map(Field::CommandId));
        fields.extend(inside.map(Field::Inside));
        Answer { command, ..answer }
    }

    /// Adds the details of the command's end, if the caller has not had them.
    fn with_details(&self, mut answer: Answer, is_own: bool, reading: &mut Reading) -> Answer {
        let Some(outcome) = answer.command.and_then(|id| self.outcome(id)) else { return answer };
        if self.recalled(outcome.entry.id).is_some() {
            reading.repeat_details(outcome.entry.id);
        } else if !reading.take_details(&outcome, is_own) {
            return answer;
        }
        let (details, fields) = (outcome.details, &mut answer.report.0);
        fields.extend(details.signal.map(|signal| Field::Signal(signal.as_str().into())));
        fields.extend(details.directory.map(|path| Field::Cwd(path.to_string_lossy().into())));
        fields.extend(details.duration_ms.map(Field::DurationMs));
        fields.extend(details.pipeline.map(Field::Pipestatus));
        fields.extend(details.recovered.map(Field::Recovered));
        fields.extend(
            (details.forged_marks > 0).then_some(Field::SpoofedMarks(details.forged_marks)),
        );
        answer.ended.push(outcome.entry.id);
        answer
    }

    fn own_result(
        &self,
        id: u64,
        max_chars: MaxChars,
        own: OwnOutput,
        reading: &mut Reading,
    ) -> Answer {
        let mut answer =
            self.with_details(self.with_status(Answer::default(), Some(id)), true, reading);
        let Some(entry) = self.commands.entry(id, self.recalled(id)) else {
            return self.not_started(answer, max_chars);
        };
        let ranges = vec![entry.range.clone()];
        let extract = Extract { ranges, cols: entry.cols, in_alternate_screen: false };
        answer.exact = own.exact.then(|| (extract.clone(), max_chars));
        answer.text = Some(match own.capture {
            Some(capture) => {
                let numberings = [Numbering::Command { id, lines_before: 0 }; 2];
                Text::Captured(share_limit(capture.finish(), numberings, max_chars.get()))
            }
            None => Text::Recalled(extract, max_chars),
        });
        reading.skip_command_output(entry.range.end, self.view.in_alternate_screen);
        if self.state == State::Tui {
            answer.report.push(Field::Screen(self.screen.text()));
            answer.report.0.extend(self.highlighted());
        }
        answer
    }

    /// Gives the screen as the output of a command that is still pending, since it shows why.
    fn not_started(&self, mut answer: Answer, max_chars: MaxChars) -> Answer {
        let text = first_chars(&self.screen.text(), max_chars.get()).into();
        answer.text =
            Some(Text::Captured([Excerpt { text, ..Excerpt::default() }, Excerpt::default()]));
        let cause = match self.view.phase {
            Phase::Starting => "is still starting",
            _ => "has not taken the command yet",
        };
        let step = match self.state {
            State::Running => "call wait_for",
            _ => "answer it with send_keys",
        };
        answer.report.add_notices([format!(
            "The shell {cause}, and stdout is its screen. The command will run once it is ready: \
             {step}."
        )]);
        answer
    }

    fn unread(&self, max_chars: MaxChars, reading: &mut Reading) -> Answer {
        let transcript = self.commands.transcript();
        let Unread { parts, in_alternate_screen } =
            reading.take_output(transcript, self.view.in_alternate_screen);
        let only_owner =
            parts.first().filter(|(first, _)| parts.iter().all(|(owner, _)| owner == first));
        let continues = only_owner.and_then(|(id, range)| {
            Some((*id, transcript.stored(transcript.entry(*id)?, range.start)))
        });
        let ranges = parts.into_iter().map(|(_, range)| range).collect();
        let extract = Extract { ranges, cols: self.screen.size().cols.get(), in_alternate_screen };
        Answer { text: Some(Text::Unread { extract, continues, max_chars }), ..Answer::default() }
    }

    fn stored(&self, page: ReadOutput, reading: &mut Reading) -> Result<Answer, Refusal> {
        let transcript = self.commands.transcript();
        let entry = transcript.find(page.command_id)?;
        let text = Some(Text::Stored(transcript.stored(entry, u64::MAX), page));
        let answer = self.with_status(Answer { text, ..Answer::default() }, Some(entry.id));
        // The details of an end that the caller was not waiting for are no news.
        let is_news = reading.has_left_running(entry.id) || self.recalled(entry.id).is_some();
        let answer = if is_news { self.with_details(answer, false, reading) } else { answer };
        Ok(self.with_missing_end(answer, entry.id))
    }

    /// Adds a notice if command `id` was still running when an earlier daemon stopped.
    fn with_missing_end(&self, mut answer: Answer, id: u64) -> Answer {
        let entry =
            self.commands.entry(id, self.recalled(id)).filter(|_| !self.view.is_current(id));
        if entry.is_some_and(|entry| entry.status.is_none()) {
            answer.report.add_notices([Entry::END_UNKNOWN.into()]);
        }
        answer
    }

    fn screen(&self, format: ScreenFormat, scrollback: u32) -> Answer {
        let mut answer = Answer::default();
        let (col, row) = self.screen.cursor();
        let text = self.screen.text_with(scrollback as usize, format == ScreenFormat::Ansi);
        answer.report.0.extend([Field::Screen(text), Field::Cursor([col, row])]);
        answer.report.0.extend(self.highlighted());
        answer.picture = (format == ScreenFormat::Png).then(|| self.screen.picture());
        answer
    }

    /// The screen with its size and the session's state, for a call that is about no command.
    fn whole_screen(&self, format: ScreenFormat, scrollback: u32) -> Answer {
        let mut answer = self.screen(format, scrollback);
        answer.report.0.extend([Field::Size(self.screen.size()), Field::State(self.state)]);
        answer.report.0.extend(self.exit_status().map(|status| Field::ExitCode(Some(status))));
        answer
    }

    fn highlighted(&self) -> Option<Field> {
        Some(self.screen.highlighted()).filter(|runs| !runs.is_empty()).map(Field::Highlighted)
    }
}
