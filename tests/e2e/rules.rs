//! Claude Code's permission rules, applied to the tools by the PreToolUse hook.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn set_rules(user: &User, permissions: Value) {
    fs::create_dir_all(user.home.join(".claude")).unwrap();
    let text = format!("\u{feff}{:#}", json!({"permissions": permissions})).replace('\n', "\r\n");
    fs::write(user.home.join(".claude/settings.json"), text).unwrap();
}

/// The hook's decision, for a Claude Code whose process is `claude`.
fn decision_under(claude: u32, user: &User, tool: &str, arguments: Value) -> String {
    let event = json!({"hook_event_name": "PreToolUse", "cwd": user.project,
                       "tool_name": tool, "tool_input": arguments});
    let mut hook = user.command("cleatctl");
    hook.arg("hook").env("CLAUDE_PROJECT_DIR", &user.project).env("CLAUDE_PID", claude.to_string());
    let answer = user.hook_event(&mut hook, &event);
    answer["hookSpecificOutput"]["permissionDecision"].as_str().unwrap_or("none").into()
}

fn decision(user: &User, tool: &str, arguments: Value) -> String {
    decision_under(std::process::id(), user, &format!("mcp__plugin_cleat_cleat__{tool}"), arguments)
}

#[track_caller]
fn expect(user: &User, wanted: &str, commands: &[&str]) {
    for command in commands {
        assert_eq!(decision(user, "run_command", json!({"command": command})), wanted, "{command}");
    }
}

#[test]
fn deny_and_ask_rules_find_a_command_wherever_it_is() {
    let user = User::new();
    let deny = ["Bash(touch:*)", "Read(./.env)", "Edit(~/notes/**)"];
    set_rules(&user, json!({"allow": ["Bash"], "ask": ["Bash(git push *)"], "deny": deny}));
    #[rustfmt::skip]
    expect(&user, "deny", &[
        "touch", "git push; touch x", "echo \"$(touch x)\"", "echo `touch x`", "cat <(touch x)",
        "if true; then touch x; fi", "f() { touch x; }", "A=1 /bin/touch x", "t'ou'\\ch x",
        "sudo -u me env -i timeout 5 touch x", "ls | xargs -n1 touch", "x=touch; $x y",
        "find . -exec touch {} +", "bash -c 'cd; touch x'", "sh <<'END'\ntouch x\nEND",
        "cat <<END\n$(touch x)\nEND", "echo $(case a in a) touch x;; esac)", "true; and touch x",
        "echo $((1 << 2))\ntouch x", "echo 'a\\''; touch x; echo '\\''", "echo (touch x)",
        "echo 'touch x' | sh", "uv run touch x", "ssh -p 22 host touch x", "ssh -t host touch x",
        "ssh host 'cd; touch x'", "eval touch x", "xargs -I {} touch {}",
        "timeout -s KILL 1m touch x",
        "cat .env", "cd sub; grep a ../.env", "wc < .env", "echo >> ~/notes/a",
    ]);
    expect(&user, "ask", &["git push", "git -C sub push origin", "for x in push; do git $x; done"]);
    #[rustfmt::skip]
    expect(&user, "allow", &[
        "echo touch x", "git commit -m 'touch; git push'", "cat <<'END'\ntouch $(touch)\nEND",
        "touchy", "cat env", "sudo apt install touch", "time git touch", "find . -name touch",
        "bash build.sh touch", "ssh host grep touch file", "grep -n .env file", "command -v touch",
    ]);
    expect(&user, "none", &["grep -r KEY .", "cp ~/notes/a b"]);
    let program = json!({"session": "s", "command": "sh", "args": ["-c", "touch x"]});
    assert_eq!(decision(&user, "start_session", program), "deny");
    let keys = json!({"keys": "junk\u{15}touc", "press": ["h", "Space", "x", "Enter"]});
    assert_eq!(decision(&user, "send_keys", keys), "deny");
    assert_eq!(decision(&user, "send_keys", json!({"keys": "ls"})), "none");
    assert_eq!(
        decision_under(1, &user, "mcp__cleat__run_command", json!({"command": "touch"})),
        "deny"
    );
    assert_eq!(
        decision_under(1, &user, "mcp__other__run_command", json!({"command": "touch"})),
        "none"
    );
}

#[test]
fn deny_rules_read_arguments_in_every_spelling_that_the_tools_take() {
    let user = User::new();
    set_rules(&user, json!({"deny": ["Bash(touch:*)"]}));
    for (tool, arguments) in [
        ("start_session", json!({"session": "s", "command": "sh", "args": r#"["-c", "touch x"]"#})),
        ("start_session", json!({"session": "s", "env": r#"{"PROMPT_COMMAND": "touch x"}"#})),
        ("send_keys", json!({"keys": "touc", "press": r#"["h", "Space", "x", "Enter"]"#})),
    ] {
        assert_eq!(decision(&user, tool, arguments.clone()), "deny", "{arguments}");
    }
}

#[test]
fn only_what_is_understood_and_allowed_in_every_part_is_allowed() {
    let user = User::new();
    user.write("sub/file", "");
    std::os::unix::fs::symlink(&user.home, user.project.join("link")).unwrap();
    let allow = ["Bash(make *)", "Bash(touch:*)", "Bash(find:*)", "Bash(A=1 run)"];
    set_rules(&user, json!({"allow": allow, "deny": ["Bash(make clean)"]}));
    #[rustfmt::skip]
    expect(&user, "allow", &[
        "make", "make a 2>&1 | tail -n 3 && echo done",
        "cd sub; LANG=C timeout 5 'make' >/dev/null",
        "if make a; then make b; fi", "touch sub/new", "A=1 run", "make test $HOME *.c",
    ]);
    #[rustfmt::skip]
    expect(&user, "none", &[
        "ls", "make; rm x", "make $(echo)", "make > file", "make &", "(make)", "A=1 make",
        "/usr/bin/make", "make 'open", "make a $OTHER", "make cl*", "make a {b,c}", "cd /; make",
        "touch ../outside", "touch link/x", "touch ~/x", "touch .git/hooks/x",
        "make; cat /etc/passwd", "echo / | xargs touch",
        "find . -delete", "for PATH in .; do make; done", "make <<END\n$x\nEND",
        "touch -r../outside x", "touch -cr../outside x", "make new; touch new/../link/x",
    ]);
    assert_eq!(decision(&user, "read_output", json!({})), "allow");
    assert_eq!(decision(&user, "close_session", json!({})), "none");
    assert_eq!(
        decision(&user, "start_session", json!({"session": "s", "command": "make"})),
        "none"
    );
    for extra in [json!({"from": "main"}), json!({"secrets": ["KEY"]}), json!({"session": "@9"})] {
        let mut arguments = extra;
        arguments["command"] = "make".into();
        assert_eq!(decision(&user, "run_command", arguments), "none");
    }
}

#[test]
fn nothing_is_allowed_in_a_session_that_is_elsewhere() {
    let user = User::new();
    set_rules(&user, json!({"allow": ["Bash(make)"]}));
    let agent = user.agent();
    let in_session =
        |name| decision(&user, "run_command", json!({"command": "make", "session": name}));
    agent.run_with("cd /", json!({"session": "away"}));
    agent.run_with("bash --norc", json!({"session": "nested"}));
    agent.out("true");
    assert_eq!(
        ["away", "nested", "main", "new"].map(in_session),
        ["none", "none", "allow", "allow"]
    );
    expect(&user, "allow", &["make"]);
    agent.out("cd ..");
    expect(&user, "none", &["make"]);
    // They would resume where they were.
    user.ctl_text(&["daemon", "stop", "--force"]);
    assert_eq!(in_session("away"), "none");
    expect(&user, "none", &["make"]);
}

#[test]
fn a_project_allows_nothing_until_it_is_trusted() {
    let user = User::new();
    let rules =
        |name| json!({"permissions": {"allow": [format!("Bash({name})")], "deny": ["Bash(no)"]}});
    user.write(".claude/settings.json", rules("shared").to_string());
    user.write(".claude/settings.local.json", rules("own").to_string());
    let git = |arguments: &[&str]| {
        assert!(user.command("git").args(arguments).output().unwrap().status.success())
    };
    let decide =
        || ["no", "shared", "own"].map(|it| decision(&user, "run_command", json!({"command": it})));
    git(&["init"]);
    assert_eq!(decide(), ["deny", "none", "allow"]);
    git(&["add", "-f", ".claude"]);
    assert_eq!(decide(), ["deny", "none", "none"]);
    let state =
        json!({"projects": {user.project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    fs::write(user.home.join(".claude.json"), state.to_string()).unwrap();
    assert_eq!(decide(), ["deny", "allow", "allow"]);
    user.write(".claude/settings.local.json", r#"{"sandbox": {"enabled": true}}"#);
    assert_eq!(decide(), ["deny", "none", "none"]);
    user.write(".claude/settings.local.json", "{\"permissions\": ");
    assert_eq!(decide(), ["deny", "ask", "ask"]);
    assert_eq!(decision(&user, "run_command", json!("no object")), "deny");
}

#[test]
#[cfg(target_os = "linux")]
fn rules_on_claude_codes_command_line_count() {
    let user = User::new();
    set_rules(&user, json!({"allow": ["Bash(mine)"]}));
    let mut claude = std::process::Command::new("sh")
        .args([
            "-c",
            "echo started; read line",
            "--allowedTools",
            "Read,Bash(a b, c) Bash(d)",
            "Bash(e)",
        ])
        .args(["--disallowed-tools=Bash(e)", "--setting-sources", "project", "--settings"])
        .arg(r#"{"permissions": {"ask": ["Bash(f)"]}}"#)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(claude.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let decide =
        |it| decision_under(claude.id(), &user, "mcp__cleat__run_command", json!({"command": it}));
    assert_eq!(
        ["a b, c", "d", "e", "f", "mine"].map(decide),
        ["allow", "allow", "deny", "ask", "none"]
    );
    claude.wait().unwrap();
}
