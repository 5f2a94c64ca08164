//! The hook scripts, with the values that they share with the daemon filled in.

use std::sync::LazyLock;

use crate::Shell;

/// What the hooks of this release can do. Those of release 0.1.0 are level 1.
///
/// A shell keeps the hooks that it started with across upgrades, so the daemon saves this number
/// with each shell. It rises only when the daemon has to treat newer hooks differently.
pub const HOOK_LEVEL: u32 = 1;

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
    include_str!("../hooks/bash/3-exports.bash"),
    include_str!("../hooks/bash/4-traps.bash"),
    include_str!("../hooks/bash/5-prompt.bash"),
    include_str!("../hooks/bash/6-keys.bash"),
    include_str!("../hooks/bash/7-start.bash"),
);

const ZSH_SCRIPT: &str = concat!(
    include_str!("../hooks/zsh/1-common.zsh"),
    include_str!("../hooks/zsh/2-command.zsh"),
    include_str!("../hooks/zsh/3-exports.zsh"),
    include_str!("../hooks/zsh/4-traps.zsh"),
    include_str!("../hooks/zsh/5-prompt.zsh"),
    include_str!("../hooks/zsh/6-keys.zsh"),
    include_str!("../hooks/zsh/7-start.zsh"),
);

/// The name and text of each file that belongs in the hooks folder.
pub fn hook_files() -> [(&'static str, String); 4] {
    static FILES: LazyLock<[(&str, String); 4]> = LazyLock::new(build_hook_files);
    FILES.clone()
}

fn build_hook_files() -> [(&'static str, String); 4] {
    [
        (BASH_FILE, fill(BASH_SCRIPT, Shell::Bash)),
        ("run.bash", include_str!("../hooks/run.bash").into()),
        (".zshenv", fill(ZSH_SCRIPT, Shell::Zsh)),
        (FISH_FILE, fill(include_str!("../hooks/init.fish"), Shell::Fish)),
    ]
}

/// [`PAGERS`] as arguments for `export`.
pub(crate) fn pager_settings() -> String {
    PAGERS.map(|(name, value)| format!("{name}={value}")).join(" ")
}

/// Replaces the placeholders in `script`, which are names between `@` signs. It also leaves the
/// comment lines out. Both the daemon and the shell do this work before a first command can run.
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
    let mut filled = String::with_capacity(script.len());
    for line in
        script.split_inclusive('\n').filter(|line| !line.trim_ascii_start().starts_with('#'))
    {
        if line.contains('@') {
            filled += &values
                .iter()
                .fold(line.to_owned(), |line, (name, value)| line.replace(name, value));
        } else {
            filled += line;
        }
    }
    filled
}
