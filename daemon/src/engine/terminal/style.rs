//! Colours and attributes, and the sequence that selects them (SGR).

use std::borrow::Cow;
use std::fmt::{self, Write};

use vt100::{Cell, Color, Screen};

/// How a cell looks. It displays as the sequence that sets it, whatever came before.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Style {
    pub foreground: Color,
    pub background: Color,
    pub bold: bool,
    pub dim: bool,
    pub italic: bool,
    pub underline: bool,
    pub inverse: bool,
}

/// vt100's cells and its screen have these methods in common, but no trait.
macro_rules! style_of {
    ($source:expr) => {
        Style {
            foreground: $source.fgcolor(),
            background: $source.bgcolor(),
            bold: $source.bold(),
            dim: $source.dim(),
            italic: $source.italic(),
            underline: $source.underline(),
            inverse: $source.inverse(),
        }
    };
}

impl Style {
    pub fn of(cell: &Cell) -> Self {
        style_of!(cell)
    }

    /// The style that the next character would get.
    pub fn of_pen(screen: &Screen) -> Self {
        style_of!(screen)
    }

    /// Whether even a blank cell shows it.
    pub fn is_visible(self) -> bool {
        self.background != Color::Default || self.inverse || self.underline
    }

    /// The style of the blanks that erasing or scrolling leaves while this is the pen's.
    pub fn for_blanks(self) -> Self {
        Self { background: self.background, ..Self::default() }
    }
}

impl fmt::Display for Style {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str("\x1b[0")?;
        let flags = [
            (self.bold, ";1"),
            (self.dim, ";2"),
            (self.italic, ";3"),
            (self.underline, ";4"),
            (self.inverse, ";7"),
        ];
        flags
            .iter()
            .filter(|(is_set, _)| *is_set)
            .try_for_each(|(_, code)| output.write_str(code))?;
        for (color, base) in [(self.foreground, 30), (self.background, 40)] {
            match color {
                Color::Default => Ok(()),
                Color::Idx(index @ ..8) => write!(output, ";{}", base + index),
                Color::Idx(index @ ..16) => write!(output, ";{}", base + 52 + index),
                Color::Idx(index) => write!(output, ";{};5;{index}", base + 8),
                Color::Rgb(red, green, blue) => {
                    write!(output, ";{};2;{red};{green};{blue}", base + 8)
                }
            }?;
        }
        output.write_char('m')
    }
}

/// A style `sequence` in the forms that vt100 knows.
///
/// vt100 ignores the kinds of underline and a colour with a colour space. It takes the numbers of
/// an underline's colour (58) for attributes of their own.
pub fn simplify(sequence: &[u8]) -> Cow<'_, [u8]> {
    if !sequence.windows(2).any(|pair| matches!(pair, [b':', _] | b"58" | b"21")) {
        return sequence.into();
    }
    let text = String::from_utf8_lossy(&sequence[2..sequence.len() - 1]);
    let (mut parameters, mut known) = (text.split(';'), Vec::new());
    while let Some(parameter) = parameters.next() {
        let mut parts: Vec<_> = parameter.split(':').collect();
        if let ["38" | "48" | "58"] = parts[..] {
            parts.extend(parameters.next());
            parts.extend(parameters.by_ref().take(if parts.last() == Some(&"2") { 3 } else { 1 }));
        }
        match parts[..] {
            ["4", "0"] => known.push("24"),
            ["4", _] | ["21"] => known.push("4"),
            [layer @ ("38" | "48"), "5", index] => known.extend([layer, "5", index]),
            [layer @ ("38" | "48"), "2", red, green, blue]
            | [layer @ ("38" | "48"), "2", _, red, green, blue, ..] => {
                known.extend([layer, "2", red, green, blue])
            }
            [plain] => known.push(plain),
            _ => {}
        }
    }
    // A sequence without numbers would reset the style.
    if known.is_empty() {
        Cow::default()
    } else {
        format!("\x1b[{}m", known.join(";")).into_bytes().into()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;

    #[test]
    fn newer_forms_set_what_they_mean_and_nothing_else() {
        for (numbers, style) in [
            ("4:3", "0;4"),
            ("21", "0;4"),
            ("1;4;4:0", "0;1"),
            ("31;58;5;7", "0;31"),
            ("31;58;2;0;1;7;3", "0;3;31"),
            ("1m\x1b[58:5:9", "0;1"),
            ("38:2::1:2:3;48:5:21", "0;38;2;1;2;3;48;5;21"),
            ("38;5;58;48;2;21;58;0", "0;38;5;58;48;2;21;58;0"),
        ] {
            let text = terminal(9, 2, &format!("\x1b[{numbers}mx")).text_with(0, true);
            assert_eq!(text, format!("\x1b[{style}mx\x1b[0m"), "{numbers}");
        }
    }
}
