//! Prints for people and for scripts. Text from sessions never reaches a terminal as escape codes.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use cleat_proto::Style;
use cleat_proto::v2::{Report, field};
use unicode_width::UnicodeWidthStr;

/// The choice between a person's format and a script's.
#[derive(clap::Args)]
pub struct Format {
    /// Print JSON, with the field names of the MCP tools
    #[arg(long)]
    json: bool,
}

impl Format {
    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints `report` as JSON, or else the text that `describe` makes of it, and its notices.
    pub fn print(
        &self,
        report: Report,
        describe: impl FnOnce(&Report) -> String,
    ) -> io::Result<()> {
        if self.json {
            return writeln!(io::stdout(), "{}", report.into_json());
        }
        write!(io::stdout(), "{}", describe(&report))?;
        notices(&report);
        Ok(())
    }
}

/// How a command's output should be streamed to stdout.
pub fn style() -> Style {
    if io::stdout().is_terminal() { Style::Terminal } else { Style::Plain }
}

/// Writes to stdout at once.
pub fn bytes(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

/// Prints a line on stdout.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// `text` on one line, with its control characters spelled out.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// The same, but tabs stay as they are.
pub fn plain_with_tabs(text: &str) -> String {
    text.split('\t').map(plain).collect::<Vec<_>>().join("\t")
}

/// Prints a message on stderr.
pub fn note(message: &str) {
    let lines: Vec<_> = message.lines().map(plain).collect();
    let _ = writeln!(io::stderr(), "cleatctl: {}", lines.join("\n"));
}

/// Prints a report's notices on stderr.
pub fn notices(report: &Report) {
    field!(report, Notices).into_iter().flatten().for_each(|notice| note(notice));
}

/// A report's screen or output, as lines.
pub fn text(report: &Report) -> String {
    let text = field!(report, Screen).or(field!(report, Output)).filter(|text| !text.is_empty());
    text.map_or(String::new(), |text| format!("{text}\n"))
}

/// A field's value as text, or nothing.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The same with a dash for nothing, which keeps a table's columns apart for `awk`.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Rows in aligned columns.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> =
        rows.into_iter().map(|row| row.iter().map(|cell| plain(cell)).collect()).collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max()
    };
    let widths: Vec<_> = (0..columns).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A time in its largest whole unit.
pub fn span(time: Duration) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| time.as_millis() >= *size).unwrap_or((1, "ms"));
    format!("{}{unit}", time.as_millis() / size)
}
