//! `cleatctl setup` and `doctor`, on clients' files as people keep them. `scripts/test-claude` and
//! `scripts/test-codex` have the real clients use the result.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

const OPENCODE: &str = ".config/opencode/opencode.jsonc";

fn write(user: &User, name: &str, text: &str) -> PathBuf {
    let path = user.home.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn read(user: &User, name: &str) -> String {
    user.read(user.home.join(name))
}

fn read_json(user: &User, name: &str) -> Value {
    serde_json::from_str(&read(user, name)).unwrap()
}

fn server(user: &User) -> String {
    user.programs.join("cleat-mcp").canonicalize().unwrap().to_str().unwrap().into()
}

/// What `doctor` says of a client.
fn finding(user: &User, client: &str) -> Value {
    let report: Value = serde_json::from_slice(&user.ctl(&["doctor", "--json"]).stdout).unwrap();
    report["checks"].as_array().unwrap().iter().find(|it| it["check"] == client).unwrap().clone()
}

#[test]
fn it_changes_only_its_own_entry_once_and_removing_gives_each_file_back() {
    let user = User::new();
    let files = [
        (
            ".codex/config.toml",
            "\u{feff}# mine\r\nmodel = 'x'  # pinned\r\n\r\n[mcp_servers.b]\r\n",
        ),
        (OPENCODE, "\u{feff}{\r\n\t// mine\r\n\t\"theme\": \"dark\",\r\n}\r\n"),
        (".gemini/settings.json", "{\n  /* mine */\n  \"mcpServers\": {\n    \"b\": {}\n  }\n}\n"),
        (".claude/settings.json", "{\n    \"model\": \"x\"\n}"),
    ];
    let contents = || files.map(|(name, _)| read(&user, name));
    files.iter().for_each(|(name, text)| drop(write(&user, name, text)));
    let planned = user.ctl_text(&["setup", "--dry-run"]);
    assert_eq!(contents(), files.map(|file| file.1));
    assert!(!user.state.exists() && !user.home.join(".local/share/cleat").exists());

    let done = user.ctl_text(&["setup"]);
    assert_eq!(
        done.trim_end().rsplit_once('\n').unwrap().0,
        planned.trim_end().rsplit_once('\n').unwrap().0
    );
    let after = contents();
    assert!(after[..3].iter().all(|text| text.contains(&server(&user)) && text.contains("mine")));
    assert!(!after.concat().contains("approv") && !user.home.join(".cursor").exists());
    assert!(!user.ctl_text(&["setup"]).contains("  set "));
    assert_eq!(contents(), after);

    user.ctl_text(&["setup", "--remove"]);
    assert_eq!(contents(), files.map(|file| file.1));
}

#[test]
fn an_emptied_table_stays_if_it_has_a_comment() {
    let user = User::new();
    write(&user, ".cursor/mcp.json", "{\n  \"mcpServers\": {}, // add more\n  \"a\": 1\n}\n");
    user.ctl_text(&["setup", "cursor"]);
    user.ctl_text(&["setup", "cursor", "--remove"]);
    assert_mentions(read(&user, ".cursor/mcp.json"), "}, // add more");
}

#[test]
fn missing_empty_and_commented_files_have_no_settings() {
    let user = User::new();
    write(&user, ".cursor/mcp.json", " \n");
    write(&user, OPENCODE, "// only this");
    write(&user, ".codex/config.toml", "# only this");
    user.ctl_text(&["setup", "cursor", "vscode", "opencode", "codex"]);
    for client in ["cursor", "vscode", "opencode", "codex"] {
        assert_mentions(&finding(&user, client)["detail"], &format!("runs {}", server(&user)));
    }
    assert!(read(&user, ".codex/config.toml").starts_with("# only this\n"));
}

#[test]
fn links_and_modes_stay() {
    let user = User::new();
    let real = write(&user, "dotfiles/mcp.json", "{}");
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    let second_name = write(&user, "dotfiles/gemini.json", "{}");
    for folder in [".cursor", ".codex", ".gemini"] {
        fs::create_dir(user.home.join(folder)).unwrap();
    }
    symlink("../dotfiles/mcp.json", user.home.join(".cursor/mcp.json")).unwrap();
    symlink("../dotfiles/new.toml", user.home.join(".codex/config.toml")).unwrap();
    fs::hard_link(second_name, user.home.join(".gemini/settings.json")).unwrap();
    user.ctl_text(&["setup"]);
    for name in ["mcp.json", "new.toml", "gemini.json"] {
        assert_mentions(read(&user, &format!("dotfiles/{name}")), "cleat-mcp");
    }
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_file_that_it_cannot_use_is_named_and_left_alone_while_the_others_are_done() {
    let foreign = r#"{"mcpServers": {"cleat": {"command": "ssh", "args": ["far", "cleat-mcp"]}}}"#;
    for text in [r#"{"theme": "#, "[]", r#"{"a": 1 "b": 2}"#, r#"{"mcpServers": 1}"#, foreign] {
        let user = User::new();
        write(&user, ".gemini/settings.json", text);
        let done = user.ctl(&["setup", "gemini", "cursor"]);
        assert_eq!(done.status.code(), Some(1), "{text}");
        assert_mentions(String::from_utf8_lossy(&done.stderr), ".gemini/settings.json");
        user.ctl(&["setup", "gemini", "--remove"]);
        assert_eq!(read(&user, ".gemini/settings.json"), text);
        assert_mentions(read(&user, ".cursor/mcp.json"), "cleat-mcp");
    }
}

/// Claude Code would ignore the whole file, and so never load the plugin.
#[test]
fn a_comment_in_claude_codes_settings_is_a_fault() {
    let user = User::new();
    write(&user, ".claude/settings.json", "{\n  // mine\n}\n");
    let done = user.ctl(&["setup", "claude"]);
    assert_eq!(done.status.code(), Some(1));
    assert_mentions(String::from_utf8_lossy(&done.stderr), "without comments");
    assert_mentions(&finding(&user, "claude")["detail"], "without comments");
}

#[test]
fn an_earlier_entry_gets_the_new_path_and_keeps_the_persons_choices() {
    let user = User::new();
    let entry =
        json!({"command": "uvx", "args": ["cleat-mcp@0.1", "--session", "x"], "timeout": 5});
    write(&user, ".gemini/settings.json", &json!({"mcpServers": {"shell": entry}}).to_string());
    write(&user, ".codex/config.toml", "mcp_servers = { cleat = { command = '/gone/cleat-mcp' } }");
    assert_mentions(&finding(&user, "codex")["detail"], "stale");
    user.ctl_text(&["setup"]);
    assert_eq!(
        read_json(&user, ".gemini/settings.json")["mcpServers"],
        json!({"shell": {"command": server(&user), "args": ["--session", "x"], "timeout": 5}})
    );
    assert_eq!(finding(&user, "codex")["ok"], true);
}

#[test]
fn an_entry_is_removed_under_any_name_unless_it_is_for_another_machine() {
    let user = User::new();
    let far = json!({"command": "ssh", "args": ["far", "cleat-mcp"]});
    let servers = json!({"mcpServers": {"shell": {"command": "cleat-mcp"}, "far": far}});
    for (name, arguments) in [
        (".gemini/settings.json", &["setup", "gemini", "--remove"][..]),
        // The plugin takes the entry's place.
        (".claude.json", &["setup", "claude"]),
    ] {
        write(&user, name, &servers.to_string());
        user.ctl_text(arguments);
        assert_eq!(read_json(&user, name), json!({"mcpServers": {"far": far}}));
    }
}

#[test]
fn the_plugin_takes_the_place_of_a_plain_server_and_needs_no_path() {
    let mut user = User::new();
    user.ctl_text(&["setup", "claude"]);
    write(&user, ".claude.json", r#"{"a": 1, "mcpServers": {"cleat": {"command": "cleat-mcp"}}}"#);
    assert_mentions(&finding(&user, "claude")["detail"], "more than once");
    user.ctl_text(&["setup", "claude"]);
    assert_eq!(read_json(&user, ".claude.json"), json!({"a": 1}));
    assert_has(
        &finding(&user, "claude"),
        json!({"detail": format!("the plugin runs {}", server(&user))}),
    );

    let settings = read_json(&user, ".claude/settings.json");
    let folder = settings["extraKnownMarketplaces"]["cleat"]["source"]["path"].as_str().unwrap();
    let path = user.environment.insert("PATH".into(), "/usr/bin:/bin".into()).unwrap();
    let mut hook = user.command(&format!("{folder}/plugin/run"));
    user.environment.insert("PATH".into(), path);
    let answer = user.hook(hook.args(["cleatctl", "hook"]), "UserPromptSubmit", "> echo $HOME");
    assert_mentions(&answer["systemMessage"], user.home.to_str().unwrap());
}

#[test]
fn the_sandbox_and_masking_come_on_unless_the_config_says_otherwise() {
    let user = User::new();
    user.ctl_text(&["setup", "cursor"]);
    let config = user.ctl_json(&["config"]).to_string();
    assert!(config.contains(r#""mask_secrets":true"#) && config.contains(r#""mode":"client""#));

    let own = "mask_secrets = false\nsandbox.mode = 'off'\n";
    user.config(own);
    user.ctl_text(&["setup", "cursor"]);
    assert_eq!(user.read(user.state.join("config.toml")), own);
}

#[test]
fn from_a_cache_it_copies_the_programs_and_the_shells_outlive_that_cache() {
    let mut user = User::new();
    let cache = user.home.join(".npm/_npx/1");
    fs::create_dir_all(cache.parent().unwrap()).unwrap();
    fs::rename(user.use_own_programs(), &cache).unwrap();
    user.use_programs(&cache);
    let agent = user.agent();
    agent.out("kept=yes");
    user.ctl_text(&["setup", "cursor"]);
    assert!(!user.ctl_text(&["setup", "cursor"]).contains("copy"));
    fs::remove_dir_all(&cache).unwrap();

    let registered = read_json(&user, ".cursor/mcp.json")["mcpServers"]["cleat"]["command"].take();
    user.use_programs(PathBuf::from(registered.as_str().unwrap()).parent().unwrap());
    user.crash();
    assert_eq!(agent.out("echo $kept"), "yes");
    assert_eq!(agent.run_with("echo new", json!({"session": "other"}))["stdout"], "new");
    user.ctl_text(&["daemon", "restart"]);
    assert_eq!(user.ctl_text(&["run", "-s", "main", "echo $kept"]), "yes\n");
}
