//! Lays the overview out: a table, the selected session's screen, and a line of help.

use std::io;
use std::time::Duration;

use cleat_proto::State;
use cleat_proto::v2::{Report, field};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, StatefulWidget, Table, TableState, Widget};

use super::Overview;
use crate::ctl::terminal;
use crate::print::{cell, plain, span};

const HELP: &str = "↑↓ select   Enter attach   r watch   i interrupt   x close   q quit";

/// Turns each overview into the output that changes the last one into it.
#[derive(Default)]
pub struct Painter {
    shown: Option<Buffer>,
    table: TableState,
}

impl Painter {
    pub fn paint(&mut self, overview: &Overview) -> io::Result<Vec<u8>> {
        let size = terminal::size().unwrap_or_default();
        let mut buffer = Buffer::empty(Rect::new(0, 0, size.cols.get(), size.rows.get()));
        self.lay_out(overview, &mut buffer);

        let mut output = Vec::new();
        if self.shown.is_none() {
            output.extend(b"\x1b[?1049h\x1b[?25l");
        }
        let before =
            self.shown.take().filter(|shown| shown.area == buffer.area).unwrap_or_else(|| {
                output.extend(b"\x1b[2J");
                Buffer::empty(buffer.area)
            });
        CrosstermBackend::new(&mut output).draw(before.diff(&buffer).into_iter())?;
        self.shown = Some(buffer);
        Ok(output)
    }

    fn lay_out(&mut self, overview: &Overview, buffer: &mut Buffer) {
        let height =
            (overview.sessions.len().max(1) + 1).min((buffer.area.height / 2).into()) as u16;
        let [list, preview, footer] = Layout::vertical([
            Constraint::Length(height),
            Constraint::Fill(1),
            Constraint::Length(1),
        ])
        .areas(buffer.area);

        let header = [
            "SESSION", "ID", "PROJECT", "STATE", "AGE", "HOLDER", "STATUS", "SANDBOX", "PORTS",
            "COMMAND",
        ];
        let rows: Vec<_> = overview.sessions.iter().map(columns).collect();
        let width = |column: usize| {
            let widest = rows.iter().map(|row| Line::raw(&row[column]).width()).max().unwrap_or(0);
            Constraint::Length(widest.clamp(header[column].len(), 24) as u16)
        };
        let widths: Vec<_> =
            (0..header.len() - 1).map(width).chain([Constraint::Fill(1)]).collect();
        let rows = rows
            .into_iter()
            .zip(&overview.sessions)
            .map(|(row, session)| Row::new(row).style(style(session)));
        let table = Table::new(rows, widths)
            .header(Row::new(header).bold())
            .column_spacing(if list.width < 100 { 1 } else { 2 })
            .row_highlight_style(Style::new().reversed());
        self.table.select(overview.position());
        StatefulWidget::render(table, list, buffer, &mut self.table);

        let selected = overview.position().map(|index| &overview.sessions[index]);
        let name = cell(selected.and_then(|session| field!(session, Session)));
        let title = selected.map_or("─ No sessions ".into(), |session| {
            plain(&format!("─ {name}: {} ", cell(field!(session, Cwd))))
        });
        let lines: Vec<_> = overview.preview.lines().collect();
        let last =
            lines[lines.len().saturating_sub(preview.height.saturating_sub(1).into())..].iter();
        Paragraph::new(last.map(|line| Line::raw(plain(line))).collect::<Vec<_>>())
            .block(Block::new().borders(Borders::TOP).title(title))
            .render(preview, buffer);

        match (overview.closing, overview.message.as_str()) {
            (Some(id), _) => {
                Line::raw(format!("Close {name} ({id}) and end its processes? y/n")).bold()
            }
            (None, "") => Line::raw(HELP).dim(),
            (None, message) => Line::raw(plain(message)).bold(),
        }
        .render(footer, buffer);
    }
}

fn columns(session: &Report) -> [String; 10] {
    let ports = field!(session, Ports).into_iter().flatten().map(u16::to_string);
    [
        cell(field!(session, Session)),
        cell(field!(session, Id)),
        cell(field!(session, Project).and_then(|path| path.rsplit('/').next())),
        cell(field!(session, State)),
        cell(
            field!(session, AgeMs)
                .map(|age| span(Duration::from_secs(age / 1000).max(Duration::from_secs(1)))),
        ),
        cell(field!(session, HeldBy)),
        cell(field!(session, LastExitCode)),
        cell(field!(session, Sandbox)),
        ports.collect::<Vec<_>>().join(","),
        cell(field!(session, Command)),
    ]
    .map(|text| plain(&text))
}

fn style(session: &Report) -> Style {
    match field!(session, State) {
        Some(State::Password | State::AwaitingInput | State::PossiblyAwaitingInput) => {
            Style::new().yellow()
        }
        Some(State::Running | State::Tui) => Style::new().green(),
        _ => Style::new(),
    }
}
