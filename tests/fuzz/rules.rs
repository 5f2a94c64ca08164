//! Any rule and any text parse, and nothing that follows a command hides it from the rules.
#![no_main]

use cleat_shim::claude::fuzzing::{allows, denies};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (rule, text) = input.split_once('\0').unwrap_or(("Read(./a/**)", input));
    denies(rule, text);
    allows(rule, text);
    allows("Bash(make:*)", text);

    let text = format!("rm x\n{text}");
    assert!(denies("Bash(rm:*)", &text), "{text:?}");
    assert!(!allows("Bash(make:*)", &text), "{text:?}");
});
