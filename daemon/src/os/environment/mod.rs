//! The variables that a session takes from its client.

mod changes;
pub mod exports;
pub mod login;
mod names;
pub mod secrets;
mod words;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use cleat_proto::Identity;
use cleat_proto::paths::HOME_VARIABLE;
use cleat_shell_integration::PAGERS;

pub use self::changes::Changes;
pub use self::names::{CLAUDE_CODE, STARTUP_ONLY, is_settable};

const UTF8_LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };

/// The variable that tells gpg where to ask for a passphrase.
pub const GPG_TERMINAL: &str = "GPG_TTY";

/// Variables and their values.
pub type Environment = BTreeMap<OsString, OsString>;

/// The environment that `client`'s sessions get.
pub fn inherited(client: &Identity) -> Environment {
    let mut environment: Environment = client.environment.iter().cloned().collect();
    // GNU screen numbers its windows in a variable whose name anything else might use.
    if environment.contains_key(OsStr::new("STY")) {
        environment.remove(OsStr::new("WINDOW"));
    }
    environment.retain(|name, _| names::is_inherited(&name.to_string_lossy()));
    let own = [("TERM", "xterm-256color")]
        .into_iter()
        .chain(PAGERS)
        .chain(locale_to_replace(&environment).map(|name| (name, UTF8_LOCALE)));
    environment.extend(own.map(|(name, value)| (name.into(), value.into())));
    if let Some(home) =
        environment.get_mut(OsStr::new(HOME_VARIABLE)).filter(|home| !home.is_empty())
    {
        // A relative path would name another daemon after each `cd`.
        *home = Path::new(&client.directory).join(&home).into();
    }
    environment
}

/// The variable that decides the character set, unless it gives UTF-8 already.
fn locale_to_replace(environment: &Environment) -> Option<&'static str> {
    let get = |name: &str| environment.get(OsStr::new(name)).filter(|value| !value.is_empty());
    let locale =
        ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| Some((name, get(name)?)));
    let is_utf8 =
        |value: &OsString| value.to_string_lossy().to_lowercase().replace('-', "").contains("utf8");
    match locale {
        Some((_, value)) if is_utf8(value) => None,
        Some((name, _)) => Some(name),
        None => Some("LANG"),
    }
}
