//! The tools, and what each tells a model. Their arguments are the rows of their calls, in
//! `proto/src/v2/calls.rs`.
//!
//! The whole list must stay within 10 KiB.

use cleat_proto::v2::{
    Close, Describe, Interrupt, List, ReadOutput, ReadScreen, Resize, Restart, Run, SendKeys,
    Start, Wait, Watch,
};

use super::tool::{Impact, Tool};

pub const TOOLS: [Tool; 13] = [
    Tool::of::<Run>(
        Impact::Anything,
        "Run a command or script in a persistent shell. Returns its output and exit code when it \
         ends, or completed:false when it wants input or the timeout passes; it then keeps \
         running. Use fork to run several at once, and tty:false for builds and tests.",
    ),
    Tool::of::<ReadOutput>(
        Impact::Reads,
        "Get output that you have not seen yet, background jobs' too. With command_id, from_line, \
         lines or grep, read a command's stored output instead.",
    ),
    Tool::of::<Wait>(
        Impact::Reads,
        "Wait until the running command ends or wants input, in one session or the first of \
         several, and get its new output. Never poll or sleep.",
    ),
    Tool::of::<SendKeys>(
        Impact::Anything,
        "Type into the running program (a prompt, REPL or editor), and get the screen once it has \
         reacted.",
    ),
    Tool::of::<ReadScreen>(
        Impact::Reads,
        "Get the terminal's screen, its cursor as [x,y] from 0, and any highlighted text such as \
         a menu's selection.",
    ),
    Tool::of::<Resize>(Impact::Adjusts, "Resize the terminal (120x40 at first; each 2-500)."),
    Tool::of::<Watch>(
        Impact::Adjusts,
        "Have each later result list the files that its command created, modified and deleted \
         under a directory.",
    ),
    Tool::of::<Interrupt>(
        Impact::Ends,
        "Stop the running command: Ctrl-C, then a kill, then a new shell, as far as needed.",
    ),
    Tool::of::<List>(
        Impact::Reads,
        "List this project's sessions with their state, directory and command.",
    ),
    Tool::of::<Close>(Impact::Ends, "End a session and all its processes, background jobs too."),
    Tool::of::<Start>(
        Impact::Anything,
        "Start a program in a terminal of its own, without a shell, or else a shell with chosen \
         settings. Returns the screen once it has drawn. For an ordinary shell just pass a new \
         session to run_command.",
    ),
    Tool::of::<Restart>(
        Impact::Anything,
        "End a session's processes and start it again exactly as it first was.",
    ),
    // The daemon only describes the session. The server then opens the window.
    Tool::of::<Describe>(
        Impact::Adjusts,
        "Open the session in a window or tmux pane, so that the person can watch, help or type a \
         password.",
    )
    .named("show_session"),
];
