//! Notices an error in output that no agent is waiting for, so that another session's result can
//! tell of it. After one, it is quiet until the session has been read.

use super::text::{brief, first_error_line};

/// No more than this is kept of a line that has not ended.
const LONGEST_LINE: usize = 2 << 10;

#[derive(Debug, Default)]
pub struct Alarm {
    is_raised: bool,
    unfinished_line: Vec<u8>,
}

impl Alarm {
    pub fn restore(is_raised: bool) -> Self {
        Self { is_raised, ..Self::default() }
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised
    }

    /// Looks through more output, and returns the line that raises the alarm if there is one.
    pub fn watch(&mut self, output: &[u8]) -> Option<String> {
        if self.is_raised {
            return None;
        }
        let whole = memchr::memrchr(b'\n', output).map_or(0, |at| at + 1);
        let mut found = None;
        if whole > 0 {
            let lines = [&std::mem::take(&mut self.unfinished_line), &output[..whole]].concat();
            found = first_error_line(&lines);
        }
        let room = LONGEST_LINE - self.unfinished_line.len();
        self.unfinished_line.extend(output[whole..].iter().take(room));
        self.is_raised = found.is_some();
        found.as_deref().map(brief)
    }

    /// Starts afresh, and says whether the alarm had been raised.
    pub fn reset(&mut self) -> bool {
        std::mem::take(self).is_raised
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_error_is_told_until_the_next_reset() {
        let mut alarm = Alarm::default();
        let harmless =
            "Compiling error-chain\r\n0 errors\r\nTraceback (most recent call last):\r\n";
        assert_eq!(alarm.watch(harmless.as_bytes()), None);
        assert_eq!(alarm.watch(b"\x1b[31mKeyErr"), None);
        assert_eq!(alarm.watch(b"or\x1b[m: 'id'\r\n").unwrap(), "KeyError: 'id'");
        assert_eq!(alarm.watch(b"error: more\r\n"), None);
        assert!(alarm.reset());
        assert!(alarm.watch(b"error: more\r\n").is_some());
    }
}
