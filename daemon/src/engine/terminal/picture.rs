//! Draws a screen as a PNG, in the DejaVu fonts. A character that they lack shows as a box.

use ab_glyph::{Font, FontRef, PxScale, ScaleFont, point};
use vt100::Color;

use super::Terminal;
use super::cells;
use super::modes::dec;
use super::style::Style;

type Rgb = [u8; 3];

pub const FOREGROUND: Rgb = [0xe5; 3];
pub const BACKGROUND: Rgb = [0; 3];

/// A row's height in pixels, unless the picture would then be longer than `LONGEST_SIDE`.
const ROW_HEIGHT: usize = 19;
const LONGEST_SIDE: usize = 2000;

/// One of the 256 colours, as xterm has them but for a blue that can be read on black.
pub fn palette(index: u8) -> Rgb {
    const NAMED: [u32; 16] = [
        0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x2a5fee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f,
        0xff0000, 0x00ff00, 0xffff00, 0x6c8cff, 0xff00ff, 0x00ffff, 0xffffff,
    ];
    match index {
        ..16 => [16, 8, 0].map(|shift| (NAMED[usize::from(index)] >> shift) as u8),
        16..232 => [36, 6, 1]
            .map(|unit| (index - 16) / unit % 6)
            .map(|step| if step == 0 { 0 } else { 55 + 40 * step }),
        232.. => [8 + 10 * (index - 232); 3],
    }
}

/// A cell's text and background colours.
fn colours(style: Style) -> (Rgb, Rgb) {
    let rgb = |color, default| match color {
        Color::Default => default,
        Color::Idx(index) => palette(index),
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    // As in xterm, bold brightens the first eight colours.
    let foreground = match style.foreground {
        Color::Idx(index @ ..8) if style.bold => Color::Idx(index + 8),
        other => other,
    };
    let (mut ink, paper) = (rgb(foreground, FOREGROUND), rgb(style.background, BACKGROUND));
    if style.dim {
        ink = blend(paper, ink, 0.6);
    }
    if style.inverse { (paper, ink) } else { (ink, paper) }
}

fn blend(under: Rgb, over: Rgb, share: f32) -> Rgb {
    [0, 1, 2].map(|at| {
        (f32::from(under[at]) * (1.0 - share) + f32::from(over[at]) * share).round() as u8
    })
}

/// A copy of a screen's cells, which can be drawn on another thread.
#[derive(Debug, PartialEq)]
pub struct Picture {
    cols: usize,
    cells: Vec<(String, Style)>,
}

impl Terminal {
    /// The screen as it is now, with the cursor in reverse video.
    pub fn picture(&mut self) -> Picture {
        let (cursor, cols, rows) = (self.cursor(), self.size().cols.get(), self.size().rows.get());
        let (screen, shows_cursor) =
            (self.emulator.screen(), self.emulator.is_on(dec::SHOW_CURSOR));
        let mut copied: Vec<(String, Style)> = Vec::new();
        for row in 0..rows {
            for (cell, col) in cells::of_row(screen, row, 0..cols).zip(0..) {
                let mut style = Style::of(cell);
                style.inverse ^= (col, row) == cursor && shows_cursor;
                let first_half = copied.last().filter(|_| cell.is_wide_continuation());
                copied.push((
                    cells::characters(cell).into(),
                    first_half.map_or(style, |half| half.1),
                ));
            }
        }
        Picture { cols: cols.into(), cells: copied }
    }
}

struct Bitmap {
    width: usize,
    pixels: Vec<Rgb>,
}

impl Bitmap {
    fn paint(&mut self, x: usize, y: usize, colour: Rgb, share: f32) {
        if let Some(pixel) = self.pixels.get_mut(y * self.width + x).filter(|_| x < self.width) {
            *pixel = blend(*pixel, colour, share.min(1.0));
        }
    }

    fn fill(&mut self, (x, y): (usize, usize), (width, height): (usize, usize), colour: Rgb) {
        for row in y..y + height {
            self.pixels[row * self.width + x..][..width].fill(colour);
        }
    }

    /// Draws `c` in a cell at `corner`.
    fn draw(&mut self, font: &FontRef, c: char, scale: PxScale, corner: (usize, usize), ink: Rgb) {
        let origin =
            point(corner.0 as f32, corner.1 as f32 + font.as_scaled(scale).ascent().round());
        let Some(outline) =
            font.outline_glyph(font.glyph_id(c).with_scale_and_position(scale, origin))
        else {
            return;
        };
        let start = outline.px_bounds().min;
        outline.draw(|x, y, share| {
            let (x, y) = (start.x + x as f32, start.y + y as f32);
            if x >= 0.0 && y >= 0.0 {
                self.paint(x as usize, y as usize, ink, share);
            }
        });
    }
}

impl Picture {
    /// The PNG file.
    pub fn png(&self) -> anyhow::Result<Vec<u8>> {
        let regular = FontRef::try_from_slice(dejavu::sans_mono::regular())?;
        let bold = FontRef::try_from_slice(dejavu::sans_mono::bold())?;
        // The proportional font has braille and more symbols, which spinners and graphs use.
        let fallback = FontRef::try_from_slice(dejavu::sans::regular())?;

        let rows = self.cells.len() / self.cols;
        let height = ROW_HEIGHT.min(LONGEST_SIDE / rows).min(2 * (LONGEST_SIDE / self.cols));
        let width = height.div_ceil(2);
        // A glyph is stretched to fill its cell exactly, so that lines join.
        let natural = regular.as_scaled(height as f32).h_advance(regular.glyph_id('m'));
        let scale = PxScale { x: height as f32 * width as f32 / natural, y: height as f32 };

        let mut bitmap = Bitmap {
            width: self.cols * width,
            pixels: vec![BACKGROUND; self.cells.len() * width * height],
        };
        let corner = |index: usize| (index % self.cols * width, index / self.cols * height);
        for (index, (_, style)) in self.cells.iter().enumerate() {
            bitmap.fill(corner(index), (width, height), colours(*style).1);
        }
        for (index, (text, style)) in self.cells.iter().enumerate() {
            let ((x, y), ink) = (corner(index), colours(*style).0);
            let own = if style.bold { &bold } else { &regular };
            for c in text.chars().filter(|&c| !matches!(c, ' ' | '\u{fe0f}')) {
                let font =
                    [own, &regular, &fallback].into_iter().find(|font| font.glyph_id(c).0 != 0);
                bitmap.draw(font.unwrap_or(own), c, scale, (x, y), ink);
            }
            if style.underline {
                bitmap.fill((x, y + height - 2), (width, 1), ink);
            }
        }

        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, bitmap.width as u32, (rows * height) as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.write_header()?.write_image_data(bitmap.pixels.as_flattened())?;
        Ok(file)
    }
}
