//! What a session takes from its client: variables, resource limits and niceness.

mod limits;
mod resuming;

use serde_json::json;

use crate::support::*;

/// An agent whose server has these variables beside the user's.
fn agent_with(user: &User, variables: &[(&str, &str)]) -> Agent {
    Agent::start(user.command("cleat-mcp").envs(variables.iter().copied()))
}

/// What `env` prints as a session's program.
fn environment_of_a_program(agent: &Agent) -> String {
    agent.call("start_session", json!({"session": "env", "command": "env"}));
    let result = agent.call("wait_for", json!({"session": "env", "until": "exit"}));
    assert_eq!(result["exit_code"], 0);
    agent.call("read_output", json!({"session": "env", "from_line": 1}))["output"].to_string()
}

/// Guards against programs that used the client's panes, and prompts that went to its terminal.
#[test]
fn nothing_describes_the_clients_terminal() {
    let its_own = "GPG_TTY SSH_TTY KITTY_LISTEN_ON WEZTERM_PANE ITERM_SESSION_ID LC_TERMINAL \
                   GHOSTTY_RESOURCES_DIR VTE_VERSION WT_SESSION TMUX TMUX_PANE STY WINDOW ZELLIJ \
                   VSCODE_INJECTION TERMINAL_EMULATOR NVIM INSIDE_EMACS LISTEN_FDS CLAUDECODE";
    let unrelated = "KITTYHAWK TMUXINATOR_CONFIG TMUX_TMPDIR ZELLIJ_CONFIG_DIR NVIM_APPNAME \
                     VSCODE_GIT_IPC_HANDLE WARP_API_KEY LISTEN_PORT TERMINAL SERIAL_TTY";
    let left_out = its_own.split(' ').map(|name| (name, "left-out"));
    let variables: Vec<_> = left_out.chain(unrelated.split(' ').map(|it| (it, "kept"))).collect();
    let user = User::new();
    let agent = agent_with(&user, &variables);
    for listed in [agent.out("env"), environment_of_a_program(&agent)] {
        assert_lacks(&listed, "left-out");
        unrelated.split(' ').for_each(|name| assert_mentions(&listed, &format!("{name}=kept")));
    }
}

#[test]
fn only_start_up_files_see_that_the_client_is_claude_code() {
    each(ALL, |user| {
        user.rc("printenv CLAUDECODE >> ~/seen || echo none >> ~/seen");
        let agent = agent_with(&user, &[("CLAUDECODE", "1")]);
        let check = || assert_eq!(agent.out("env | grep -e CLAUDECODE -e _STARTUP || true"), "");
        check();
        agent.run("exit");
        check();
        agent.call("restart_session", json!({}));
        check();
        drop(agent);
        user.agent().call("restart_session", json!({}));
        assert_eq!(user.read(user.home.join("seen")), "1\n1\n1\nnone\n");
    });
}

#[test]
fn a_session_that_asks_for_claudecode_keeps_it() {
    let user = User::new();
    let agent = agent_with(&user, &[("CLAUDECODE", "1")]);
    agent.call("start_session", json!({"session": "own", "env": {"CLAUDECODE": "asked"}}));
    assert_eq!(agent.run_with("echo $CLAUDECODE", json!({"session": "own"}))["stdout"], "asked");
}

/// Guards against a passphrase prompt on the terminal of the shell before.
#[test]
fn gpg_tty_from_a_start_up_file_follows_a_new_shell() {
    each(ALL, |user| {
        user.rc("export GPG_TTY=$(tty)");
        let agent = user.agent();
        // The job holds the old terminal, so the new one gets another name.
        agent.out("sh -c 'trap \"\" HUP; sleep 90 &'");
        let first = agent.out("tty");
        agent.run("exit");
        assert_ne!(agent.out("tty"), first);
        assert_eq!(agent.out("echo $GPG_TTY"), agent.out("tty"));
    });
}
