//! The hook scripts, with the values that they share with the daemon filled in.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Shell;

/// What the hooks of this release can do. Those of release 0.1.0 are level 1.
///
/// A shell keeps the hooks that it started with across upgrades, so the daemon saves this number
/// with each shell. It rises only when the daemon has to treat newer hooks differently.
pub const HOOK_LEVEL: u32 = 3;

/// The settings that turn pagers off. A pager would hold the terminal and hide the output.
pub const PAGERS: [(&str, &str); 9] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("AWS_PAGER", "cat"),
    ("BAT_PAGER", "cat"),
    ("DELTA_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("PSQL_PAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
];

pub(crate) const BASH_FILE: &str = "init.bash";
pub(crate) const FISH_FILE: &str = "init.fish";

const BASH_SCRIPT: &str = concat!(
    include_str!("../hooks/bash/1-common.bash"),
    include_str!("../hooks/bash/2-command.bash"),
    include_str!("../hooks/bash/2-lines.bash"),
    include_str!("../hooks/bash/2-plain.bash"),
    include_str!("../hooks/bash/2-settings.bash"),
    include_str!("../hooks/bash/3-exports.bash"),
    include_str!("../hooks/bash/4-traps.bash"),
    include_str!("../hooks/bash/4-user-traps.bash"),
    include_str!("../hooks/bash/5-prompt.bash"),
    include_str!("../hooks/bash/6-keys.bash"),
    include_str!("../hooks/bash/7-start.bash"),
);

const ZSH_SCRIPT: &str = concat!(
    include_str!("../hooks/zsh/1-common.zsh"),
    include_str!("../hooks/zsh/2-command.zsh"),
    include_str!("../hooks/zsh/2-simple.zsh"),
    include_str!("../hooks/zsh/3-exports.zsh"),
    include_str!("../hooks/zsh/4-text.zsh"),
    include_str!("../hooks/zsh/5-prompt.zsh"),
    include_str!("../hooks/zsh/6-keys.zsh"),
    include_str!("../hooks/zsh/7-start.zsh"),
    include_str!("../hooks/zsh/8-supervision.zsh"),
    include_str!("../hooks/zsh/8a-traps.zsh"),
    include_str!("../hooks/zsh/8b-scripts.zsh"),
    include_str!("../hooks/zsh/8c-jobs.zsh"),
    include_str!("../hooks/zsh/8d-habits.zsh"),
    include_str!("../hooks/zsh/9-updates.zsh"),
);

const FISH_SCRIPT: &str = concat!(
    include_str!("../hooks/fish/1-common.fish"),
    include_str!("../hooks/fish/2-command.fish"),
    include_str!("../hooks/fish/3-exports.fish"),
    include_str!("../hooks/fish/4-text.fish"),
    include_str!("../hooks/fish/5-prompt.fish"),
    include_str!("../hooks/fish/6-keys.fish"),
    include_str!("../hooks/fish/7-start.fish"),
);

const FILES: [(Shell, &str, &str); 4] = [
    (Shell::Bash, BASH_FILE, BASH_SCRIPT),
    (Shell::Bash, "run.bash", include_str!("../hooks/run.bash")),
    (Shell::Zsh, ".zshenv", ZSH_SCRIPT),
    (Shell::Fish, FISH_FILE, FISH_SCRIPT),
];

/// The name and text of each file that belongs in the hooks folder.
pub fn hook_files() -> [(&'static str, String); 4] {
    FILES.map(|(shell, name, script)| (name, fill(script, shell)))
}

/// A number that differs between any two releases whose hook files differ.
pub fn hooks_fingerprint() -> u64 {
    let mut hasher = DefaultHasher::new();
    (FILES.map(|(shell, _, script)| (script, shell.run_line())), PAGERS).hash(&mut hasher);
    hasher.finish()
}

impl Shell {
    /// Those of the [`hook_files`] that this shell reads.
    pub fn hook_files(self) -> impl Iterator<Item = (&'static str, String)> {
        let own = FILES.into_iter().filter(move |(shell, ..)| *shell == self);
        own.map(move |(_, name, script)| (name, fill(script, self)))
    }
}

/// [`PAGERS`] as arguments for `export`.
pub(crate) fn pager_settings() -> String {
    PAGERS.map(|(name, value)| format!("{name}={value}")).join(" ")
}

/// The lines of `script` that are not comments. A shell would take time to read those.
pub(crate) fn code_lines(script: &str) -> impl Iterator<Item = &str> {
    script.lines().filter(|line| !line.trim_ascii_start().starts_with('#'))
}

/// The code of `script`, with values for its placeholders, which are names between `@` signs.
fn fill(script: &str, shell: Shell) -> String {
    let expansion = |(name, _)| match shell {
        Shell::Fish => format!("${name}"),
        Shell::Bash | Shell::Zsh => format!("${{{name}-}}"),
    };
    let readline_macro = shell.run_line().replace('\\', r"\\").replace('"', r#"\""#);
    let values = [
        ("@PAGERS@", pager_settings()),
        // The hooks compare these two, so that one test shows whether any pager has been changed.
        ("@PAGERS_NOW@", PAGERS.map(expansion).concat()),
        ("@PAGERS_OFF@", PAGERS.map(|(_, value)| value).concat()),
        ("@RUN_LINE@", shell.run_line().into()),
        ("@RUN_LINE_AS_MACRO@", readline_macro),
    ];
    let code: String = code_lines(script).flat_map(|line| [line, "\n"]).collect();
    values.iter().fold(code, |code, (name, value)| code.replace(name, value))
}
