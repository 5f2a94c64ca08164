//! How a session's shell or program is started.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;

use cleat_proto::v2::Sandbox;
use cleat_proto::{ClientId, Size};
use cleat_shell_integration::Shell;
use serde::{Deserialize, Serialize};

use crate::saved::{Bytes, v1};

/// A session's launch settings and exported variables, saved only when they change.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionSpec<'a> {
    pub recipe: LaunchSpec<'a>,
    pub asked_shell: Option<Cow<'a, str>>,
    pub exports: Bytes<'a>,
    /// The kind of shell that reported them, where it was noted.
    #[serde(default)]
    pub exports_kind: Option<Shell>,
    #[serde(default)]
    pub earlier_environment: Option<Cow<'a, BTreeMap<OsString, OsString>>>,
    pub masks_likely_secrets: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchSpec<'a> {
    pub shell: Option<Shell>,
    pub directory: Bytes<'a>,
    pub size: Size,
    pub program: Bytes<'a>,
    pub words: Cow<'a, [OsString]>,
    #[serde(default)]
    pub script: Option<Script<'a>>,
    pub skips_rc: bool,
    #[serde(default)]
    pub client: Option<ClientId>,
    pub environment: Cow<'a, BTreeMap<OsString, OsString>>,
    #[serde(default)]
    pub added: Cow<'a, [OsString]>,
    pub umask: u32,
    /// Empty if there is none.
    pub agent: Bytes<'a>,
    #[serde(default)]
    pub niceness: Option<i32>,
    /// The soft and the hard limit, by the resource's name.
    #[serde(default)]
    pub resource_limits: Cow<'a, BTreeMap<String, [u64; 2]>>,
    pub confinement: Option<Confinement<'a>>,
}

/// A fork's command, whether it has pipes, and its secrets.
pub type Script<'a> = (Cow<'a, str>, bool, Vec<(String, String)>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Confinement<'a> {
    pub sandbox: Cow<'a, Sandbox>,
    pub temporary: Bytes<'a>,
    pub owns_temporary: bool,
}

impl<'a> From<v1::SessionSpec<'a>> for SessionSpec<'a> {
    fn from(v1::SessionSpec { recipe, asked_shell, exports }: v1::SessionSpec<'a>) -> Self {
        Self {
            recipe: recipe.into(),
            asked_shell,
            exports,
            exports_kind: None,
            earlier_environment: None,
            masks_likely_secrets: false,
        }
    }
}

impl<'a> From<v1::LaunchSpec<'a>> for LaunchSpec<'a> {
    fn from(old: v1::LaunchSpec<'a>) -> Self {
        Self {
            shell: old.shell,
            directory: old.directory,
            size: old.size,
            program: old.program,
            words: old.words,
            script: None,
            skips_rc: old.skips_rc,
            client: None,
            environment: old.environment,
            added: Cow::default(),
            umask: old.umask,
            agent: old.agent,
            confinement: None,
            niceness: None,
            resource_limits: Cow::default(),
        }
    }
}
