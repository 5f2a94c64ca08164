//! Compiles clients' regexes on other threads, within limits on time and memory.

use std::time::Duration;

use cleat_proto::v2::Refusal;
use regex::{Regex, RegexBuilder};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::offload;

/// A regex whose compiled size is past this counts as large. `\w{25}` is one.
const LARGE_SIZE: usize = 1 << 20;
/// No regex may have a larger compiled size.
const LARGEST_SIZE: usize = 10 << 20;
/// How many large regexes may be in use at once. Each can take tens of megabytes.
const MOST_LARGE: usize = 8;
/// How long a large regex waits for one of the others to go.
const LARGE_PATIENCE: Duration = Duration::from_secs(5);
/// Ignoring case costs milliseconds for each wide class, and compiling cannot be cancelled.
const MOST_CASELESS_CLASSES: usize = 64;

static LARGE: Semaphore = Semaphore::const_new(MOST_LARGE);
/// Compiling takes memory too, even for a regex that turns out to be too large.
static COMPILING: Semaphore = Semaphore::const_new(32);

/// A compiled regex. Keep it for as long as any copy of `regex` is in use.
pub struct CompiledPattern {
    pub regex: Regex,
    _large: Option<SemaphorePermit<'static>>,
}

/// Compiles the regex that a client gave as `argument`, if it gave one.
pub async fn compile(
    argument: &str,
    pattern: Option<&str>,
) -> Result<Option<CompiledPattern>, Refusal> {
    let Some(pattern) = pattern else { return Ok(None) };
    if may_ignore_case(pattern) && count_classes(pattern) > MOST_CASELESS_CLASSES {
        return Err(Refusal::Other(format!(
            "`{argument}` ignores case and has more than {MOST_CASELESS_CLASSES} character \
             classes. Use fewer, or leave the `i` flag out."
        )));
    }
    let (mut built, mut large) = (build(pattern, LARGE_SIZE).await?, None);
    if let Err(regex::Error::CompiledTooBig(_)) = built {
        let permit = tokio::time::timeout(LARGE_PATIENCE, LARGE.acquire()).await.map_err(|_| {
            format!(
                "`{argument}` is a large regex, and {MOST_LARGE} of those are in use. Use smaller \
                 repeat counts, or ASCII classes such as [a-z0-9]."
            )
        })?;
        (built, large) = (build(pattern, LARGEST_SIZE).await?, permit.ok());
    }
    let regex = built.map_err(|error| format!("`{argument}` is not a valid regex: {error}"))?;
    Ok(Some(CompiledPattern { regex, _large: large }))
}

async fn build(pattern: &str, size_limit: usize) -> Result<Result<Regex, regex::Error>, Refusal> {
    let (mut builder, permit) = (RegexBuilder::new(pattern), COMPILING.acquire().await);
    offload::run(move || {
        // The thread goes on if the call is cancelled, so it is the thread that holds the permit.
        let _permit = permit;
        builder.multi_line(true).size_limit(size_limit).build()
    })
    .await
}

/// Whether some group of flags, as in `(?si)` or `(?i:`, turns `i` on.
fn may_ignore_case(pattern: &str) -> bool {
    let has_flag =
        |rest: &str| rest.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i');
    pattern.split("(?").skip(1).any(has_flag)
}

/// Counts brackets, Unicode classes and operations on classes. Escaped ones count too.
fn count_classes(pattern: &str) -> usize {
    ["[", r"\p", r"\P", "&&", "--", "~~"].iter().map(|start| pattern.matches(start).count()).sum()
}
