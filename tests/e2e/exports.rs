//! A shell's exported variables come back in the shell that replaces it.

use serde_json::json;

use crate::support::*;

#[test]
fn exported_variables_come_back_after_exit_and_stay_off_the_disk() {
    each(ALL, |mut user| {
        user.rc("export FROM_RC=old");
        user.environment.insert("DROPPED".into(), "1".into());
        let agent = user.agent();
        user.write("value", "it's \"$odd\"\n\\ secret-4711");
        let (set, unset) = if user.is_fish() {
            ("(string collect < value)", "set -e")
        } else {
            ("\"$(cat value)\"", "unset")
        };
        agent.out(&format!("export ODD={set} FROM_RC=new; {unset} DROPPED"));
        assert_mentions(
            &agent.run("trap 'echo bye' EXIT; export LAST=1; exit 2")["notices"],
            "functions",
        );
        assert_eq!(
            agent.out("printf %s \"$ODD\" | cmp - value; echo $FROM_RC $LAST \"$DROPPED\""),
            "new 1"
        );
        user.ctl_text(&["daemon", "stop"]);
        assert!(!user.state_holds("secret-4711"));
    });
}

#[test]
fn fish_gets_its_exported_lists_back_exactly() {
    each(FISH, |user| {
        let agent = user.agent();
        agent.out(
            r#"set -gx LIST 'a b' "it's" '' \n\n '#' '~'
            set -gx BLANK ''; set -gx NONE; set -gx ODD '$(x);*'\xff"#,
        );
        let before = agent.out("set --show LIST BLANK NONE ODD");
        agent.run("exit");
        assert_eq!(agent.out("set --show LIST BLANK NONE ODD"), before);
    });
}

#[test]
fn exported_variables_come_back_after_a_respawn_however_many() {
    each(&[Shell::Bash, Shell::Zsh], |user| {
        let agent = user.agent();
        agent.out("export ONE=$(printf %060000d 1) TWO=$(printf %060000d 2)");
        agent.leave_running("trap '' INT; echo ready; while :; do :; done");
        agent.call("interrupt", json!({}));
        assert_eq!(agent.out("echo ${#ONE} ${#TWO}"), "60000 60000");
    });
}

/// Guards against the hooks' own local variables hiding exported ones of the same names.
#[test]
fn exported_variables_come_back_whatever_their_names() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("export name=1 line=2 jobs=3 option=4 directory=5 released=6");
        // The report that a respawn relies on is the one at the end of a command.
        let shell = user.ctl_json(&["list"])["sessions"][0]["pid"].as_i64().unwrap();
        agent.out("true");
        agent.run(&format!("kill -9 {shell}"));
        assert_eq!(agent.out("echo $name $line $jobs $option $directory $released"), "1 2 3 4 5 6");
    });
}

/// With more than 1,000, bash lists their names with awk, and every shell fills the daemon's pipes.
#[test]
fn thousands_of_exported_variables_come_back_exactly() {
    each(ALL, |mut user| {
        let many = (0..1200).map(|number| (format!("MANY_{number}"), format!("{number:0100}")));
        user.environment.extend(many);
        user.environment.insert("not-a-name".into(), "1".into());
        user.write("value", "it's \"$odd\"\nHIDDEN=\\ *");
        let agent = user.agent();
        agent.out(if user.is_fish() {
            "set -g HIDDEN 1; set -e MANY_5; set -gx MANY_6 (string collect < value)"
        } else {
            "HIDDEN=1; unset MANY_5; export MANY_6=\"$(cat value)\"; IFS=M"
        });
        let listing = "env | grep -e ^MANY_ -e ^HIDDEN -e ^PATH= | sort | cksum";
        let before = agent.out(listing);
        if matches!(user.shell, Shell::Bash | Shell::Bash3) {
            // Otherwise it depends on the clock whether bash counts them.
            agent.out("__cleat_may_have_many_exports=yes");
            assert_eq!(agent.out("echo $__cleat_may_have_many_exports"), "yes");
        }
        agent.run("exit");
        assert_eq!(agent.out(listing), before);
        assert_eq!(agent.out("echo \"$HIDDEN$MANY_5\"; printf %s \"$MANY_6\" | cmp - value"), "");
    });
}

/// With that many, bash binds the run key to a macro that types text. The user's own bindings could
/// change that text.
#[test]
fn the_run_key_works_as_usual_with_thousands_of_exported_variables() {
    let closes_brackets = r#"bind '"[": "\C-v[]\C-b"'; bind '"\"": "\C-v\"\C-v\"\C-b"'"#;
    for rc in ["", "set -o vi", "set -au; IFS=:", closes_brackets] {
        println!("{rc}");
        let mut user = User::new();
        user.environment.extend((0..1200).map(|number| (format!("MANY_{number}"), "1".into())));
        user.rc(rc);
        let agent = user.agent();
        agent.out("__cleat_may_have_many_exports=yes");
        assert_eq!(agent.out("echo $__cleat_run_key_is_rebound $__cleat_is_run_line"), "yes 1");
        agent.out("clear");
        agent.enter("echo typed");
        agent.call("send_keys", json!({"keys": "echo half", "press": ["Esc"]}));
        assert_has(&agent.run("echo given; (exit 3)"), json!({"stdout": "given", "exit_code": 3}));
        let screen = agent.screen();
        assert!(screen.contains("echo given") && !screen.contains("cleat_"), "{screen}");
        let history = user.ctl_json(&["history"])["history"].take();
        let commands: Vec<_> = history.as_array().unwrap().iter().map(|p| &p["command"]).collect();
        assert_eq!(commands[2..], ["clear", "echo typed", "echo given; (exit 3)"]);
    }
}

#[test]
fn what_a_prompt_hook_exports_outlives_the_shell() {
    each(ALL, |user| {
        let hook = "test -e loaded && export LOADED=yes";
        user.rc(&match user.shell {
            Shell::Bash | Shell::Bash3 => format!("PROMPT_COMMAND='{hook}'"),
            Shell::Zsh => format!("precmd() {{ {hook}; }}"),
            Shell::Fish | Shell::Fish4 => format!("function load -e fish_prompt; {hook}; end"),
        });
        let agent = user.agent();
        agent.out("touch loaded");
        agent.run("sh -c 'rm loaded; kill -9 $PPID'");
        assert_eq!(agent.out("printenv LOADED"), "yes");
    });
}

#[test]
fn exported_variables_pass_between_shells_of_different_kinds() {
    let odd = "it's \"$(x)\" \\ \t\x01\x1c é\n\nb\n";
    each(ALL, |user| {
        for other in ["bash", "zsh", "fish"] {
            let agent = user.agent();
            agent.call("restart_session", json!({}));
            let path = agent.out("printenv PATH");
            agent.out(&format!("export ODD={}", cleat_proto::text::quote([odd])));
            agent.run(&format!("exec {other}"));
            agent.out("export LATER=yes");
            agent.run("exit");
            agent.out("printenv ODD LATER PATH > seen");
            let seen = user.read("seen");
            assert_eq!(seen, format!("{odd}\nyes\n{path}\n"), "after {other}");
        }
    });
}
