//! The screen: faithful to tmux's, and in each of its forms.

use serde_json::json;

use crate::support::*;

/// Prints the stored output of the session `app` in a tmux pane, signals `shown`, and stays.
const REPLAY: &str = r#"stty raw -echo; cat "$CLEAT_HOME"/history/*/app-*/output
    tmux wait-for -S shown; read -r never"#;

/// Runs `command` in cleat. Each step is a text to type, keys to press and a pattern to wait for.
/// After each, tmux is given all that the command has printed, and must show the same text.
fn agrees_with_tmux(command: &str, steps: &[(&str, &[&str], &str)]) {
    let mut user = User::new();
    user.environment.insert(
        "LANG".into(),
        if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" }.into(),
    );
    user.write(
        "text",
        (1..200).map(|n| format!("{n}\tcafé 界 {}\n", "word ".repeat(n % 23))).collect::<String>(),
    );
    let agent = user.agent();
    agent.call(
        "start_session",
        json!({"session": "app", "command": "sh", "args": ["-c", command], "cols": 80, "rows": 24}),
    );
    for &(keys, press, pattern) in steps {
        let arguments = json!({"session": "app", "keys": keys, "press": press, "pattern": pattern});
        assert_has(&agent.call("send_keys", arguments), json!({"matched": true}));
        eventually_ok(|| {
            let tmux = Tmux::start(&user, (80, 24), &["sh", "-c", REPLAY]);
            tmux.run(&["wait-for", "shown"]);
            let result = agent.call("read_screen", json!({"session": "app"}));
            let own = result["screen"].as_str().unwrap();
            match with_lines_drawn(&tmux.run(&["capture-pane", "-p", "-e"])) {
                theirs if theirs == own => Ok(()),
                theirs => {
                    Err(format!("the same screen after {keys:?}:\n{own}\n-- tmux:\n{theirs}"))
                }
            }
        });
    }
}

/// tmux's capture has letters between SO and SI where a terminal shows lines.
fn with_lines_drawn(capture: &str) -> String {
    let (mut text, mut shifted, mut chars) = (String::new(), false, capture.chars());
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => drop(chars.find(|c| *c == 'm')),
            '\x0e' | '\x0f' => shifted = c == '\x0e',
            _ => text.extend(
                "jklmnqtuvwx"
                    .find(c)
                    .filter(|_| shifted)
                    .map_or(Some(c), |at| "┘┐┌└┼─├┤┴┬│".chars().nth(at)),
            ),
        }
    }
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().into()
}

#[test]
fn vim_agrees_with_tmux() {
    let steps: [(_, &[_], _); 3] = [
        (":set number | vsplit", &["Enter"], "1 1 "),
        ("", &["Ctrl+F", "Ctrl+E", "Ctrl+Y"], "11 +café.*\\| +1 1"),
        ("ddOnew 界", &["Esc"], "new 界"),
    ];
    agrees_with_tmux("vim -N -u NONE -i NONE text", &steps);
}

#[test]
fn nano_and_less_agree_with_tmux() {
    agrees_with_tmux(
        "nano text",
        &[("typed", &["Enter"], "typed"), ("", &["PageDown", "PageDown", "Ctrl+W"], "(?i)search")],
    );
    agrees_with_tmux(
        "less text",
        &[("/150", &["Enter"], "150 +café"), ("", &["Up", "Up"], "148 +café")],
    );
}

#[test]
fn htop_and_fzf_agree_with_tmux() {
    agrees_with_tmux("htop -d 100", &[("", &[], "PID"), ("", &["F6", "Down"], "Sort by")]);
    agrees_with_tmux("fzf --border < text", &[("19", &["Up"], "> 19")]);
}

#[test]
fn a_dialog_box_agrees_with_tmux() {
    let dialog = "NCURSES_NO_UTF8_ACS=0 dialog --menu Fruit 12 40 3 a Apple p Pear q Quince";
    agrees_with_tmux(dialog, &[("", &[], "┌─+┐"), ("", &["Down", "Tab"], "Quince")]);
}

/// Guards against redraws that leave a viewer with other margins or another saved cursor than the
/// program has set, so that what it draws next lands in the wrong place.
#[test]
fn a_viewer_and_the_next_daemon_go_on_as_the_screen_does() {
    let user = User::new();
    let agent = user.agent();
    let set_up = r"\033[?1049h\033#8\033[2;5H\0337\033[2;4r\033[?6h\033[3Hready";
    let rest = r"\r\nscrolled\033[Hfirst\0338saved\033[5Hlast";
    agent.run(&format!("stty -echo; printf '{set_up}'; read a; printf '{rest}'; read b"));
    user.ctl_text(&["daemon", "restart"]);
    let tmux = Tmux::start(&user, (120, 40), &["cleatctl", "attach"]);
    tmux.expect("ready");
    tmux.press(&["Enter"]);
    tmux.expect("last");
    let screen = agent.screen();
    let starts: Vec<_> = screen.lines().take(5).map(|row| row.trim_end_matches('E')).collect();
    assert_eq!(starts, ["", "firssaved", "ready", "scrolled", "last"]);
    assert_eq!(
        tmux.screen().lines().take(5).collect::<Vec<_>>(),
        Vec::from_iter(screen.lines().take(5))
    );
}

#[test]
fn kitty_keys_reach_the_program_as_its_flags_say() {
    let user = User::new();
    let agent = user.agent();
    agent.run(r"stty raw -echo; printf '\033[>8u'; head -c 19 | tr '\033' E");
    let result =
        agent.call("send_keys", json!({"keys": "a", "press": ["B", "Shift+F3"], "view": "output"}));
    assert_has(&result, json!({"output": "E[97uE[98;2uE[13;2~", "completed": true}));
}

#[test]
fn the_screen_comes_in_each_form() {
    let user = User::new();
    let agent = user.agent();
    agent.out(r"seq 5000; printf '\033[31mred\033[0m \033[7m picked \033[0m\n'");
    let look = |arguments| agent.call("read_screen", arguments);
    assert_has(&look(json!({})), json!({"highlighted": ["picked"]}));
    assert_mentions(
        look(json!({"format": "ansi"}))["screen"].as_str().unwrap(),
        "5000\n\x1b[0;31mred\x1b[0m ",
    );
    let with_scrollback = look(json!({"scrollback": 3000}));
    let lines: Vec<_> = with_scrollback["screen"].as_str().unwrap().lines().collect();
    assert_eq!(lines[..3038], (1963..=5000).map(|n| n.to_string()).collect::<Vec<_>>());

    let result =
        agent.request("tools/call", json!({"name": "read_screen", "arguments": {"format": "png"}}));
    assert_has(&result["content"][1], json!({"type": "image", "mimeType": "image/png"}));
    let file = user.ctl(&["screen", "--format", "png"]).stdout;
    let mut decoder = png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap();
    let mut pixels = vec![0; decoder.output_buffer_size().unwrap()];
    assert_eq!(decoder.next_frame(&mut pixels).unwrap().width, 1200);
    assert!(pixels.chunks(3).any(|pixel| pixel[0] > 150 && pixel[1..] == [0, 0]));
}

#[test]
fn a_query_gets_one_answer_however_many_are_attached() {
    let user = User::new();
    let agent = user.agent();
    agent.out("printf is-%s ready");
    let tmux = Tmux::start(&user, (120, 40), &["cleatctl", "attach"]);
    tmux.expect("is-ready");
    let ask = r"stty -echo; printf '\033[6n\033[?2026$p\033]11;?\033\\\033[c'
        IFS= read -rd c a; echo asked; read -r b";
    agent.run_with(&format!("{ask}; stty echo; printf %q \"$a|$b\""), json!({"pattern": "asked"}));
    tmux.expect("\nasked");
    tmux.press(&["last", "Enter"]);
    let answers = agent.call("wait_for", json!({"until": "exit"}));
    assert_mentions(
        answers["output"].as_str().unwrap(),
        r"R\E[?2026;2$y\E]11;rgb:0000/0000/0000\E\\\E[?62;22|last'",
    );
}

#[test]
fn output_without_a_newline_stays_on_the_screen_after_the_next_command() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("printf 'un%s' ended");
        agent.screen();
        agent.out("true");
        assert_mentions(agent.screen(), "unended");
    });
}
