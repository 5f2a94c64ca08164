//! Secrets in an environment: those that look like one, and those that a command is given.

use super::Environment;
use super::words::escape;

/// A variable whose name ends in one of these holds a secret.
const ENDINGS: [&str; 15] = [
    "ACCESS_KEY",
    "APIKEY",
    "API_KEY",
    "ENCRYPTION_KEY",
    "MASTER_KEY",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATE_KEY",
    "SECRET",
    "SECRET_KEY",
    "SECRET_KEY_BASE",
    "TOKEN",
    "_PASS",
    "_PWD",
];
const SHORTEST_VALUE: usize = 8;
const LONGEST_VALUE: usize = 32 << 10;

/// The names and values of the variables that look like secrets, and the passwords in URLs.
pub fn likely(environment: &Environment) -> impl Iterator<Item = (String, String)> {
    environment.iter().filter_map(|(name, value)| {
        let (name, value) = (name.to_str().filter(|it| super::is_settable(it))?, value.to_str()?);
        let has_telling_name = ENDINGS.iter().any(|ending| name.to_uppercase().ends_with(ending));
        let secret = if has_telling_name { value } else { password_in_url(value)? };
        // A word such as `postgres`, a number or a path would be masked all over other output.
        let is_ordinary = secret.chars().all(|c| c.is_ascii_lowercase())
            || secret.chars().all(|c| c.is_ascii_digit())
            || ["~/", "./"].iter().any(|start| secret.starts_with(start))
            || secret.starts_with('/')
                && secret.chars().filter(char::is_ascii_uppercase).count() < 4;
        let is_secret = (SHORTEST_VALUE..=LONGEST_VALUE).contains(&secret.len()) && !is_ordinary;
        is_secret.then(|| (name.into(), secret.into()))
    })
}

fn password_in_url(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

/// What `__cleat_take_secrets` reads: a line for each secret, and then an empty one. A line has the
/// name, the value as in [`Changes::for_hooks`](super::Changes::for_hooks), and a dot.
pub fn for_hooks(secrets: &[(String, String)]) -> Vec<u8> {
    let line =
        |(name, value): &(String, String)| format!("{name} ={} .\n", escape(value.as_bytes(), 'x'));
    (secrets.iter().map(line).collect::<String>() + "\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_telling_name_with_an_odd_value_is_a_secret() {
        let environment = [
            ("CACHE_KEY", "3f786850e387550fdab836ed"),
            ("DATABASE_URL", "postgres://me:made-up-1@host:5432/db"),
            ("MAX_TOKEN", "100000000"),
            ("PASSWORD_STORE_DIR", "made-up-2"),
            ("PGPASSWORD", "made-up-3"),
            ("POSTGRES_PASSWORD", "postgres"),
            ("SSH_PRIVATE_KEY", "/home/me/.ssh/id"),
            ("USE_TOKEN", "false"),
        ];
        let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
        let found: Vec<_> = likely(&environment).map(|(_, value)| value).collect();
        assert_eq!(found, ["made-up-1", "made-up-3"]);
    }
}
