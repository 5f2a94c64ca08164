//! `files_changed`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

/// The changes with these project-relative paths.
fn changes(user: &User, [created, modified, deleted]: [&[&str]; 3]) -> Value {
    let absolute =
        |names: &[&str]| names.iter().map(|name| user.project.join(name)).collect::<Vec<_>>();
    json!({
        "created": absolute(created),
        "modified": absolute(modified),
        "deleted": absolute(deleted),
    })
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

#[test]
fn a_repositorys_ignore_rules_apply_and_renames_are_followed() {
    let user = User::new();
    let agent = user.agent();
    agent.out(
        "git init -q . && echo out/ > .gitignore && mkdir out src build && touch src/a saved \
         out/old",
    );
    agent.call("watch_files", json!({"path": "."}));
    for (command, expected) in [
        (
            "echo 2 > tmp; mv tmp saved; touch out/x build/kept; git add -A",
            [&["build/kept"][..], &["saved"], &[]],
        ),
        ("mv src lib", [&["lib/a"], &[], &["src/a"]]),
        ("echo 1 > lib/a; chmod +x saved", [&[], &["lib/a"], &[]]),
        ("rm -r lib; mkdir lib; touch lib/b", [&["lib/b"], &[], &["lib/a"]]),
        ("touch lib/c; sleep 0.02", [&["lib/c"], &[], &[]]),
        ("echo lib/ > .gitignore", [&[], &[".gitignore"], &[]]),
        ("echo 1 > out/x; touch lib/d", [&[], &["out/x"], &[]]),
    ] {
        assert_eq!(agent.run(command)["files_changed"], changes(&user, expected), "{command}");
    }
}

#[test]
fn outside_a_repository_dependency_folders_are_skipped() {
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    let result = agent.run("mkdir -p a/node_modules target; touch a/node_modules/x target/y a/.z");
    assert_eq!(result["files_changed"], changes(&user, [&["a/.z"], &[], &[]]));
}

#[test]
fn whichever_call_reports_the_end_carries_the_changes() {
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    agent.leave_running("touch one; echo ready; sleep 90");
    assert_eq!(
        agent.call("interrupt", json!({}))["files_changed"],
        changes(&user, [&["one"], &[], &[]])
    );
    agent.leave_running("echo ready; read x; touch two");
    assert_eq!(agent.enter("")["files_changed"], changes(&user, [&["two"], &[], &[]]));
}

#[test]
fn a_storm_of_changes_is_cut_and_says_so() {
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    assert_eq!(agent.run("seq 20000 | xargs touch")["files_changed"]["truncated"], true);
    assert_eq!(agent.run("rm 19999")["files_changed"], changes(&user, [&[], &[], &["19999"]]));
}

#[test]
fn the_changes_of_a_command_that_ended_unseen_come_with_the_news() {
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    agent.leave_running(&format!("touch early brief; echo ready; {}", until_exists("../go")));
    user.write("../go", "");
    user.await_state("idle");
    let created = ["early", "next"].map(|name| user.project.join(name));
    assert_eq!(
        agent.run("touch next; rm brief")["files_changed"],
        json!({"created": created, "modified": [], "deleted": []})
    );
}

/// Guards against empty lists that claim to be whole, when the daemon that crashed had handed the
/// command over and not seen it start.
#[test]
fn a_crash_just_before_the_command_starts_marks_its_lists_as_incomplete() {
    use rustix::process::Signal;
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    let shell = agent.out("echo $$").parse().unwrap();
    agent.screen();
    signal(shell, Signal::STOP);
    let call = agent.begin("run_command", json!({"command": "touch made"}));
    user.await_state("running");
    user.crash();
    // This waits for the next daemon.
    user.daemon_pid();
    signal(shell, Signal::CONT);
    assert_eq!(agent.finish(call).unwrap()["files_changed"]["truncated"], true);
    assert!(agent.run("touch later")["files_changed"]["truncated"].is_null());
}

/// Guards against history, hooks and pipes that were listed as the command's changes.
#[test]
fn cleats_own_files_are_left_out_wherever_they_are() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let layouts: [fn(&User) -> PathBuf; 4] = [
        |user| user.project.join("state"),
        |user| {
            symlink(&user.project, user.home.join("link")).unwrap();
            user.home.join("link/state")
        },
        |user| {
            user.config("");
            fs::create_dir(user.project.join("moved")).unwrap();
            symlink(user.project.join("moved"), user.state.join("history")).unwrap();
            user.state.clone()
        },
        |user| {
            fs::set_permissions(&user.project, fs::Permissions::from_mode(0o700)).unwrap();
            user.project.clone()
        },
    ];
    for layout in layouts {
        let mut user = User::new();
        user.state = layout(&user);
        user.environment.insert("CLEAT_HOME".into(), user.state.to_str().unwrap().into());
        let agent = user.agent();
        agent.call("watch_files", json!({"path": "."}));
        // A session that opens and closes writes every kind of file.
        let result = agent.run("cleatctl run -s other -- seq 9; cleatctl kill other; touch notes");
        let expected = changes(&user, [&["notes"], &[], &[]]);
        assert_eq!(result["files_changed"], expected, "with {}", user.state.display());
    }
}

#[test]
fn moving_a_watch_keeps_what_a_command_has_changed_so_far() {
    let user = User::new();
    let agent = user.agent();
    agent.out("mkdir old new");
    let path = |name: &str| user.project.join(name);
    for (root, is_truncated) in [("old", None), ("new", Some(true))] {
        agent.call("watch_files", json!({"path": "old"}));
        let (early, late) = (format!("old/early-{root}"), format!("{root}/late"));
        let go = until_exists(&format!("go-{root}"));
        agent.leave_running(&format!("touch {early}; echo ready; {go}; touch {late}"));
        agent.call("watch_files", json!({"path": root}));
        user.write(&format!("go-{root}"), "");
        let mut created = [path(&early), path(&late)];
        created.sort();
        let changed = agent.call("wait_for", json!({}))["files_changed"].take();
        assert_has(&changed, json!({"created": created, "truncated": is_truncated}));
    }
}
