//! Turns the transcript's records into the events that `claude -p` would print.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::Outcome;

const TOKEN_COUNTS: [&str; 4] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];

/// What the transcript has said of one turn.
#[derive(Default)]
pub struct Summary {
    /// The text of the model's latest message, and that message's id.
    pub text: String,
    message_id: String,
    /// Each message has a record for each of its blocks, and all repeat its usage.
    usage: BTreeMap<String, Value>,
    duration_ms: Option<u64>,
    /// Whether the model has stopped, and all that it said is written.
    pub is_complete: bool,
    pub api_error: Option<String>,
    pub is_interrupted: bool,
}

impl Summary {
    /// Takes a record, and returns the event for it if there is one. A resumed conversation can
    /// repeat records from before the turn, which began at `since`.
    pub fn take(&mut self, record: &Value, since: SystemTime) -> Option<Value> {
        let time =
            record["timestamp"].as_str().and_then(|time| humantime::parse_rfc3339(time).ok());
        if record["isSidechain"] == true || time.is_some_and(|time| time < since) {
            return None;
        }
        let message = &record["message"];
        let blocks = message["content"].as_array().map_or(&[][..], Vec::as_slice);
        let text: String = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        match record["type"].as_str()? {
            "assistant" if record["isApiErrorMessage"] == true => self.api_error = Some(text),
            "assistant" => {
                let id = message["id"].as_str().unwrap_or_default();
                if std::mem::replace(&mut self.message_id, id.into()) != id {
                    self.text.clear();
                }
                self.text += &text;
                self.is_complete = false;
                self.usage.insert(id.into(), message["usage"].clone());
            }
            "user" if blocks.iter().any(|block| block["type"] == "tool_result") => {}
            "user" => {
                // A typed prompt is a string and not a list of blocks, so it cannot forge this.
                self.is_interrupted |= text.starts_with("[Request interrupted by user");
                return None;
            }
            _ => {
                if record["subtype"] == "turn_duration" {
                    let parts = self.duration_ms.into_iter().chain(record["durationMs"].as_u64());
                    (self.duration_ms, self.is_complete) =
                        (parts.reduce(u64::saturating_add), true);
                }
                return None;
            }
        }
        Some(json!({
            "type": record["type"],
            "message": message,
            "parent_tool_use_id": null,
            "session_id": record["sessionId"],
            "uuid": record["uuid"],
        }))
    }

    /// The last event. The transcript has no cost and no API time, so neither has this.
    pub fn result(&self, outcome: &Outcome) -> Value {
        let mut result = json!({
            "type": "result",
            "subtype": if outcome.failure.is_some() { "error_during_execution" } else { "success" },
            "is_error": outcome.failure.is_some(),
            "result": outcome.text,
            "session_id": outcome.session_id,
            "num_turns": self.usage.len(),
        });
        if let Some(failure) = outcome.failure {
            result["error"] = json!(failure);
        }
        if let Some(duration) = self.duration_ms {
            result["duration_ms"] = duration.into();
        }
        for name in TOKEN_COUNTS {
            if let Some(total) = self
                .usage
                .values()
                .filter_map(|usage| usage[name].as_u64())
                .reduce(u64::saturating_add)
            {
                result["usage"][name] = total.into();
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_counts_once_however_many_records_it_has_and_no_figure_is_made_up() {
        let mut summary = Summary::default();
        let record = |id: &str, text: &str, time: &str| {
            let message = json!({
                "id": id,
                "content": [{"type": "text", "text": text}],
                "usage": {"output_tokens": 5},
            });
            json!({"type": "assistant", "message": message, "timestamp": time})
        };
        let (old, new) = ("2025-01-01T00:00:00.000Z", "2025-01-01T00:00:02.500Z");
        let since = humantime::parse_rfc3339("2025-01-01T00:00:01Z").unwrap();
        let records = [
            record("z", "earlier", old),
            record("a", "first", new),
            record("b", "sec", new),
            record("b", "ond", new),
        ];
        assert_eq!(records.iter().filter_map(|record| summary.take(record, since)).count(), 3);
        let outcome =
            Outcome { text: summary.text.clone(), failure: None, session_id: Some("s".into()) };
        let expected = json!({
            "type": "result",
            "subtype": "success",
            "is_error": false,
            "result": "second",
            "session_id": "s",
            "num_turns": 2,
            "usage": {"output_tokens": 10},
        });
        assert_eq!(summary.result(&outcome), expected);
    }
}
