//! Checks that the daemon's modules are layers, so that no two can come to depend on each other.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each module with layers, and its children in order. A child may import only those before it.
const LAYERS: [(&str, &str); 3] = [
    ("crate", "saved engine logging os store runtime foreground fuzzing"),
    (
        "crate::os",
        "allocator clock inspect fork startup keeper keeper_link kept shared_memory socket \
         folder_watch watch ssh_agent environment channel update_pipe output_pipes \
         stdin_pipe own_program scopes limits sandbox spawn spin_wait pty launch",
    ),
    (
        "crate::runtime",
        "refusals offload patterns programs reply render search snapshot handle registry orphans \
         events context notifications task takeover handover housekeeping calls connection server",
    ),
];

/// Every source file in `folder`, with the path of its module.
fn sources(folder: &Path, module: &str) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let of_path = |path: PathBuf| match path.file_stem().unwrap().to_str().unwrap() {
        name if path.is_dir() => sources(&path, &format!("{module}::{name}")),
        _ if path.extension().is_none_or(|extension| extension != "rs") => Vec::new(),
        "mod" | "lib" => vec![(module.into(), path)],
        name => vec![(format!("{module}::{name}"), path)],
    };
    paths.flat_map(of_path).collect()
}

/// The absolute form of each path from `crate` or `super` that the `source` of `module` names.
fn imports(module: &str, source: &str) -> BTreeSet<String> {
    // Inline tests come last in a file, and their `super` is the file itself.
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new("//.*").unwrap().replace_all(code, "");
    let path = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\{[^;]*\}|\w+)").unwrap();
    let inner_list = Regex::new(r"::\{[^{}]*\}").unwrap();
    let mut found = BTreeSet::new();
    for (_, [start, middle, end]) in path.captures_iter(&code).map(|found| found.extract()) {
        let levels = start.matches("super").count();
        let base =
            if levels == 0 { "crate" } else { module.rsplitn(levels + 1, "::").last().unwrap() };
        let names = inner_list.replace_all(end, "");
        let names = names.split(['{', '}', ',']).filter_map(|name| name.split_whitespace().next());
        found.extend(names.map(|name| format!("{base}::{middle}{name}")));
    }
    found
}

/// The child of `parent` that `path` lies in.
fn child<'a>(parent: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(parent)?.strip_prefix("::")?.split("::").next()
}

/// A sentence for each way in which `module` breaks the order.
fn violations(module: &str, source: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (parent, layers) in LAYERS {
        let rank = |name: &str| layers.split_whitespace().position(|layer| layer == name);
        let Some(own) = child(parent, module) else { continue };
        if rank(own).is_none() {
            found.push(format!("{parent}::{own} has no place in LAYERS"));
        }
        for import in imports(module, source) {
            if child(parent, &import).is_some_and(|other| rank(other) > rank(own)) {
                found.push(format!("{module} imports {import}, which is in a later layer"));
            }
        }
    }
    found
}

#[test]
fn each_module_imports_only_earlier_layers() {
    let files = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate");
    assert!(files.iter().any(|(module, _)| module == "crate::runtime::calls::run"));
    let check =
        |(module, path): &(String, PathBuf)| violations(module, &fs::read_to_string(path).unwrap());
    assert_eq!(files.iter().flat_map(check).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_later_layer_is_found_however_it_is_named() {
    let count = |source| violations("crate::runtime::task::effects", source).len();
    for source in [
        "use crate::runtime::calls::CallContext;",
        "use super::super::{context::{Daemon, Upgrade}, server};",
        "fn f() { crate::foreground::attend(); }",
    ] {
        assert_eq!(count(source), 1, "{source}");
    }
    assert_eq!(count("use super::shell; use crate::os::clock; // crate::runtime::server"), 0);
}
