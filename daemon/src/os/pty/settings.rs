//! Reads and sets the terminal driver's settings, which are what `stty` shows.

use cleat_proto::Size;
use rustix::termios::{
    self, ControlModes, InputModes, LocalModes, OptionalActions, OutputModes,
    SpecialCodeIndex as Code,
};

use super::Pty;
use crate::engine::Settings;

/// The special characters, such as the one that interrupts, and the two limits on a raw read.
const SPECIAL_CODES: [Code; 16] = [
    Code::VINTR,
    Code::VQUIT,
    Code::VERASE,
    Code::VKILL,
    Code::VEOF,
    Code::VEOL,
    Code::VEOL2,
    Code::VSTART,
    Code::VSTOP,
    Code::VSUSP,
    Code::VREPRINT,
    Code::VDISCARD,
    Code::VWERASE,
    Code::VLNEXT,
    Code::VMIN,
    Code::VTIME,
];

impl Pty {
    /// The settings as they are now.
    pub fn settings(&self) -> Option<Settings> {
        let found = termios::tcgetattr(&self.slave).ok()?;
        // The driver sets this one by itself.
        let local = found.local_modes - LocalModes::PENDIN;
        let flags = [
            found.input_modes.bits(),
            found.output_modes.bits(),
            found.control_modes.bits(),
            local.bits(),
        ];
        Some(Settings {
            flags: flags.map(|bits| bits as _),
            special_codes: SPECIAL_CODES.map(|code| found.special_codes[code]),
            is_cooked: local.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
                && found.input_modes.contains(InputModes::ICRNL)
                && found.output_modes.contains(OutputModes::OPOST),
        })
    }

    /// Gives the terminal the `wanted` settings, or else those of a new one.
    pub fn restore_settings(&self, wanted: Option<&Settings>) -> anyhow::Result<()> {
        let mut settings = match &self.first_settings {
            Some(settings) => settings.clone(),
            None => super::open(Size::default())?.3,
        };
        if let Some(&Settings { flags: [input, output, control, local], special_codes, .. }) =
            wanted
        {
            settings.input_modes = InputModes::from_bits_retain(input as _);
            settings.output_modes = OutputModes::from_bits_retain(output as _);
            settings.control_modes = ControlModes::from_bits_retain(control as _);
            settings.local_modes = LocalModes::from_bits_retain(local as _);
            for (code, value) in SPECIAL_CODES.into_iter().zip(special_codes) {
                settings.special_codes[code] = value;
            }
        }
        Ok(termios::tcsetattr(&self.slave, OptionalActions::Now, &settings)?)
    }
}
