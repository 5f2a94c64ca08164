//! The variables that get special treatment, by name.
//!
//! Each list is a text of patterns: a name, or the start of names and then `*`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

/// Set by Claude Code. People guard parts of their start-up files with it.
pub const CLAUDE_CODE: &str = "CLAUDECODE";

/// Lists, with spaces between, the variables that the hooks remove after the start-up files.
pub const STARTUP_ONLY: &str = "CLEAT_STARTUP_ONLY";

/// What any terminal says of itself, and what names its device.
const TERMINAL: &str = "
    COLORFGBG COLORTERM COLUMNS LINES LC_TERMINAL LC_TERMINAL_VERSION TERMCAP TERMINAL_EMULATOR
    TERMINFO TERM_FEATURES TERM_PROGRAM* TERM_SESSION_ID WINDOWID
    GPG_TTY SSH_TTY SUDO_TTY TTY P9K_TTY _P9K_TTY _P9K_SSH_TTY";

/// What particular terminal emulators set.
const EMULATORS: &str = "
    ALACRITTY_* CONTOUR_PROFILE ConEmu* DOMTERM GHOSTTY_* GNOME_TERMINAL_* GUAKE_TAB_UUID ITERM_*
    KITTY_* KONSOLE_* MLTERM PTYXIS_* ROXTERM_* SHELL_SESSION_ID TABBY_CONFIG_DIRECTORY
    TERMINAL_NAME TERMINAL_VERSION_* TERMINATOR_* TERMINOLOGY TILIX_ID VTE_VERSION
    WARP_CLIENT_VERSION WARP_HONOR_PS1 WARP_IS_LOCAL_SHELL_SESSION WARP_SESSION_ID
    WARP_TERMINAL_SESSION_UUID WARP_USE_SSH_WRAPPER WAVETERM WAVETERM_* WEZTERM_* WT_PROFILE_ID
    WT_SESSION XTERM_LOCALE XTERM_SHELL XTERM_VERSION";

const MULTIPLEXERS: &str = "
    ABDUCO_SESSION ABDUCO_SOCKET BYOBU_BACKEND BYOBU_TERM BYOBU_TTY BYOBU_WINDOW_NAME CMUX_* DVTM
    DVTM_* SHPOOL_SESSION_DIR SHPOOL_SESSION_NAME STY TMUX TMUX_* ZELLIJ ZELLIJ_PANE_ID
    ZELLIJ_SESSION_NAME";

/// What editors set in the terminals inside them.
const EDITORS: &str = "
    EAT_SHELL_INTEGRATION_DIR EMACS_VTERM_PATH INSIDE_EMACS INTELLIJ_TERMINAL_* JEDITERM_*
    _INTELLIJ_FORCE_* __INTELLIJ_COMMAND_HISTFILE__ NVIM NVIM_LISTEN_ADDRESS VIM_SERVERNAME
    VIM_TERMINAL VSCODE_* ZED_TERM";

/// What belongs to the client's own process: its agent's run, and sockets from systemd.
const CLIENTS_OWN: &str = "
    CLAUDECODE CLAUDE_CODE_MESSAGING_* CLAUDE_CODE_SESSION_ID CLEAT_STARTUP_ONLY
    LISTEN_FDNAMES LISTEN_FDS LISTEN_PID LISTEN_PIDFDID";

/// Settings that share a prefix with those above. VS Code's `GIT_ASKPASS` needs `VSCODE_GIT_*`.
const SETTINGS: &str = "
    TMUX_TMPDIR VSCODE_EXTENSIONS VSCODE_GIT_* VSCODE_PORTABLE WEZTERM_CONFIG_FILE";

/// What a shell or cleat sets for itself, whatever the client has.
const SHELLS_OWN: &str = "_ CLEAT_INSIDE IFS OLDPWD PWD SHLVL";

/// What notices leave out: variables that differ with each run of a client or each login, and
/// bash's exported functions.
const UNREMARKABLE: &str = "
    ATUIN_HISTORY_ID ATUIN_SESSION BASH_FUNC_* CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_SSE_PORT
    CLAUDE_PID CODEX_THREAD_ID CURSOR_TRACE_ID DESKTOP_STARTUP_ID DIRENV_DIFF DIRENV_WATCHES
    FNM_MULTISHELL_PATH GIO_LAUNCHED_DESKTOP_FILE* INVOCATION_ID JOURNAL_STREAM LaunchInstanceID
    MANAGERPID MCFLY_HISTORY MCFLY_SESSION_ID MEMORY_PRESSURE_* POSH_PID POSH_SESSION_ID
    SECURITYSESSIONID SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION STARSHIP_SESSION_KEY SYSTEMD_EXEC_PID
    VSCODE_GIT_* XDG_ACTIVATION_TOKEN XDG_SESSION_ID XPC_FLAGS XPC_SERVICE_NAME __MISE_*";

/// Some of these lists, split up for looking up thousands of names.
struct Patterns {
    names: BTreeSet<&'static str>,
    starts: Vec<&'static str>,
}

impl Patterns {
    fn of(lists: &[&'static str]) -> Self {
        let patterns = || lists.iter().flat_map(|list| list.split_ascii_whitespace());
        let starts = patterns().filter_map(|pattern| pattern.strip_suffix('*')).collect();
        Self { names: patterns().collect(), starts }
    }

    fn matches(&self, name: &str) -> bool {
        self.names.contains(name) || self.starts.iter().any(|start| name.starts_with(start))
    }
}

/// Whether a session gets its client's variable of this name.
pub fn is_inherited(name: &str) -> bool {
    static LEFT_OUT: LazyLock<Patterns> =
        LazyLock::new(|| Patterns::of(&[TERMINAL, EMULATORS, MULTIPLEXERS, EDITORS, CLIENTS_OWN]));
    !LEFT_OUT.matches(name) || Patterns::of(&[SETTINGS]).matches(name)
}

/// Whether a running shell takes a new client's change to this variable.
pub fn follows_client(name: &str) -> bool {
    is_inherited(name) && !SHELLS_OWN.split(' ').any(|own| own == name)
}

/// Whether a notice names this variable when it changes.
pub fn is_worth_a_notice(name: &str) -> bool {
    static LEFT_OUT: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(&[UNREMARKABLE]));
    !LEFT_OUT.matches(name)
}

/// Whether shell code can set a variable of this name. An environment can hold any other too.
pub fn is_settable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
