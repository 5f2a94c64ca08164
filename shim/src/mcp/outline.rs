//! Finds the size and the ids of a JSON-RPC line without parsing it.
//!
//! A line that is too large to keep, or that is not valid JSON, still has a caller who waits for a
//! reply under its `id`. This follows only quotes, brackets and commas, in constant memory, so it
//! works on any bytes.

use rmcp::model::RequestId;

/// The most bytes that are kept of a key or an id.
const LONGEST_TOKEN: usize = 1024;
/// The most messages that are noted of a batch.
const MOST_MESSAGES: usize = 1000;

/// What the top level of one message holds.
#[derive(Debug, Default, PartialEq)]
pub struct Envelope {
    pub has_id: bool,
    /// The id, if it is one that MCP allows: a string or a whole number.
    pub id: Option<RequestId>,
    pub has_method: bool,
    /// Whether it has `result` or `error`.
    pub has_outcome: bool,
}

/// What has been seen of a line so far.
#[derive(Debug, Default)]
pub struct Outline {
    /// The line's length.
    pub bytes: usize,
    /// How many members and elements its objects and arrays have. An empty one counts as one.
    pub values: usize,
    /// Whether the line is an array of messages.
    pub is_batch: bool,
    /// The messages in it.
    pub envelopes: Vec<Envelope>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// Whether the latest of `envelopes` is still open.
    is_in_message: bool,
    /// The key of the message's member whose value is being read.
    key: Option<String>,
    /// The text of the key or the value that is being read, without anything nested in it.
    token: Vec<u8>,
}

impl Outline {
    /// Takes the next bytes of the line.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        bytes.iter().for_each(|byte| self.step(*byte));
    }

    /// Whether every bracket that was opened has been closed.
    pub fn is_balanced(&self) -> bool {
        self.depth == 0
    }

    fn step(&mut self, byte: u8) {
        let is_member = self.is_in_message && self.depth == self.message_depth();
        match byte {
            _ if self.is_in_string => {
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
            }
            b'"' => self.is_in_string = true,
            b'{' | b'[' => return self.open(byte),
            b'}' | b']' => {
                if is_member {
                    self.end_member();
                    self.is_in_message = false;
                }
                self.depth = self.depth.saturating_sub(1);
                return;
            }
            b',' => {
                self.values += 1;
                if is_member {
                    return self.end_member();
                }
            }
            b':' if is_member => return self.begin_value(),
            _ => {}
        }
        if is_member && self.token.len() < LONGEST_TOKEN {
            self.token.push(byte);
        }
    }

    /// How many brackets are open around the members of a message.
    fn message_depth(&self) -> usize {
        if self.is_batch { 2 } else { 1 }
    }

    fn open(&mut self, bracket: u8) {
        self.is_batch |= self.values == 0 && bracket == b'[';
        self.values += 1;
        self.depth += 1;
        let opens_message = bracket == b'{' && self.depth == self.message_depth();
        if opens_message && self.envelopes.len() < MOST_MESSAGES {
            self.envelopes.push(Envelope::default());
            self.is_in_message = true;
        }
    }

    fn begin_value(&mut self) {
        self.key = serde_json::from_slice(&self.token).ok();
        self.token.clear();
        let Some(envelope) = self.envelopes.last_mut() else { return };
        match self.key.as_deref() {
            Some("id") => envelope.has_id = true,
            Some("method") => envelope.has_method = true,
            Some("result" | "error") => envelope.has_outcome = true,
            _ => {}
        }
    }

    fn end_member(&mut self) {
        if self.key.take().as_deref() == Some("id")
            && let Some(envelope) = self.envelopes.last_mut()
        {
            envelope.id = serde_json::from_slice(&self.token).ok();
        }
        self.token.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(line: &[u8]) -> Vec<Option<String>> {
        let mut outline = Outline::default();
        line.chunks(3).for_each(|chunk| outline.feed(chunk));
        let id = |envelope: &Envelope| envelope.id.as_ref().map(ToString::to_string);
        outline.envelopes.iter().map(id).collect()
    }

    #[test]
    fn only_a_messages_own_id_is_found() {
        let some = |id: &str| Some(id.to_owned());
        for (line, expected) in [
            (&br#"{"params":{"id":1,"a":["\"id\":2,}\\"]}, "id" : 3 }"#[..], vec![some("3")]),
            (br#"{"\u0069d":"a,\"}","params":{"unclosed":"#, vec![some("a,\"}")]),
            (b"{\"a\":\"\xff\",\"id\":4}", vec![some("4")]),
            (
                br#"[{"id":5},7,[{"id":0}],{"id":{"id":0}},{"id":6}]"#,
                vec![some("5"), None, some("6")],
            ),
            // More digits may have been cut off.
            (br#"{"id":12"#, vec![None]),
            (b"}]id: 1", vec![]),
        ] {
            assert_eq!(ids(line), expected, "{}", line.escape_ascii());
        }
    }
}
