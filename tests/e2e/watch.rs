//! `files_changed`.

use serde_json::{Value, json};

use crate::support::*;

/// The changes with these project-relative paths.
fn changes(user: &User, [created, modified, deleted]: [&[&str]; 3]) -> Value {
    let absolute =
        |names: &[&str]| names.iter().map(|name| user.project.join(name)).collect::<Vec<_>>();
    json!({"created": absolute(created), "modified": absolute(modified), "deleted": absolute(deleted)})
}

#[test]
fn a_command_reports_its_own_changes_to_files() {
    let user = User::new();
    ["edited", "gone", "read", "outside"].iter().for_each(|name| user.write(name, "one"));
    let agent = user.agent();
    assert_eq!(
        agent.call("watch_files", json!({"path": "."})),
        json!({"watch_root": user.project})
    );
    user.write("outside", "by an editor");
    let result = agent.run(
        "printf two > edited; rm gone; cat read; mkdir -p a/b empty; touch a/b/new brief; rm brief",
    );
    assert_eq!(result["files_changed"], changes(&user, [&["a/b/new"], &["edited"], &["gone"]]));
    assert_eq!(
        agent.run("echo more >> a/b/new")["files_changed"],
        changes(&user, [&[], &["a/b/new"], &[]])
    );

    assert_eq!(agent.call("watch_files", json!({"path": ""})), json!({"watch_root": null}));
    assert_has(&agent.run("touch more"), json!({"files_changed": null}));
}

#[test]
fn only_a_directory_can_be_watched() {
    let user = User::new();
    user.write("file", "");
    let agent = user.agent();
    for path in ["file", "absent"] {
        assert_mentions(
            agent.refusal("watch_files", json!({"path": path})),
            "`path` must be a directory",
        );
    }
}
