//! What a model is told before its first call.

use cleat_proto::v2::{Report, Sandbox, field};

/// The most bytes for the list of sessions. Clients cut instructions at about 4,000 characters.
const SESSIONS_ROOM: usize = 1800;

const GUIDE: &str = "\
run_command takes any script text. The directory, variables and background jobs last between \
    calls, and outlive you.
A session runs one command at a time. To do more at once:
- For a one-off command while the shell is busy, or checks in parallel, pass fork:true and send \
    the calls together.
- Give a server, a watcher or a subagent its own `session` name, with `from` to copy another's \
    directory and variables. Subagents share your default shell unless they do.
Pass tty:false for builds, tests and anything else that needs no input: less text, faster, and \
    stderr apart.
Never poll or sleep. Wait for a server with `pattern` or `port`, for a watcher's next run with \
    wait_for until:output, and for the first of several jobs with wait_for `sessions`.
Every result has a state:
- idle: ready for a command.
- running: not finished, and not stopped by the timeout; `activity` says what it is doing. Call \
    wait_for, or interrupt to stop it.
- awaiting-input, possibly-awaiting-input: answer with send_keys, or wait_for if it is still \
    working.
- password: give the person the attach command from the notice, or call show_session; then \
    wait_for with until:exit. Never guess.
- tui: a full-screen program is open. Use send_keys and read_screen.
- exited: a start_session program has ended. Its screen stays readable; restart_session runs it \
    again.
After `ssh host`, `docker exec -it` or `sudo -s` shows a prompt, run_command runs there, marked \
    `inside`, until you run `exit`.
Never ask for a password or token in the chat. The person runs `cleatctl secret set NAME`, and you \
    pass the name as `secrets`, or as send_keys `secret`.
Cut output is stored: read_output pages and greps it, so do not run a command again to see more. \
    Read `notices`.";

/// The server's `instructions`.
pub fn text(welcome: &Report, sandbox: Option<&Sandbox>) -> String {
    let shell = field!(welcome, Shell).map_or("shell", String::as_str);
    let opening = format!("cleat gives you real terminals, each with a persistent {shell}.");
    [opening, GUIDE.into()]
        .into_iter()
        .chain(sandbox.map(|it| format!("Your sessions run in the {} sandbox.", it.mode)))
        .chain(earlier_sessions(welcome))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Names the sessions that were there before this server started, its own default first.
pub fn earlier_sessions(welcome: &Report) -> Option<String> {
    let mut sessions: Vec<_> = field!(welcome, Sessions)?.iter().collect();
    sessions.sort_by_key(|session| !is_default(session));
    let mut listed = Vec::new();
    let mut room = SESSIONS_ROOM;
    for line in sessions.iter().filter_map(|session| describe(session)) {
        let Some(left) = room.checked_sub(line.len()) else { break };
        room = left;
        listed.push(line);
    }
    if listed.len() < sessions.len() {
        listed.push(format!("{} more in list_sessions", sessions.len() - listed.len()));
    }
    (!listed.is_empty()).then(|| format!("Earlier sessions are still open: {}.", listed.join("; ")))
}

fn is_default(session: &Report) -> bool {
    field!(session, YourDefault).is_some()
}

fn describe(session: &Report) -> Option<String> {
    let role = if is_default(session) { " (resumed as your default)" } else { "" };
    let command =
        field!(session, Command).map_or(String::new(), |command| format!(": `{command}`"));
    let inside =
        field!(session, Inside).map_or(String::new(), |opener| format!(" inside `{opener}`"));
    let directory = field!(session, Cwd)?.replace(char::is_control, " ");
    Some(format!(
        "{}{role}{inside} in {directory}, {}{command}",
        field!(session, Session)?,
        field!(session, State)?
    ))
}
