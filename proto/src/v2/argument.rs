//! What a row of the table in `calls.rs` becomes, and the macro that expands that table.
//!
//! The macro only defines the structs and lists each one's rows as [`Argument`]s. Encoding,
//! decoding and checking are ordinary code that walks those lists, in [`Arguments`].

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::input::{FromInput, Input, Kind};
use super::value::{BadValue, Value};
use super::{Call, Refusal};
use crate::text::first_chars;
use crate::{Invalid, Role, VERSION};

/// One argument of the call `C`.
#[non_exhaustive]
pub struct Argument<C> {
    /// Its name on the wire and in the tool. The flag has `-` for each `_`.
    pub name: &'static str,
    /// The shape of its value.
    pub kind: Kind,
    /// What `cleatctl` says about it.
    pub help: &'static str,
    /// What the tool says about it, in which `{default}` stands for the default in force.
    pub tool_help: &'static str,
    /// Whether the tool takes it.
    pub is_in_tool: bool,
    /// Whether the tool refuses a call without it.
    pub is_required: bool,
    /// The key in the config file whose value the tool uses in place of the default.
    pub setting: Option<&'static str>,
    /// Whether the matching `cleatctl` command has a flag for it.
    pub has_flag: bool,
    /// The flag's one-letter form.
    pub short: Option<char>,
    /// What help calls the flag's value.
    pub value_name: Option<&'static str>,
    must_know: bool,
    minimum: i64,
    rule: fn(&C) -> Result<(), Invalid>,
    get: fn(&C) -> &dyn Member,
    get_mut: fn(&mut C) -> &mut dyn Member,
    is_default: fn(&C) -> bool,
}

/// A member of a call's struct, whatever its type.
pub(super) trait Member {
    fn to_bytes(&self) -> ByteBuf;
    fn text(&self) -> Option<String>;
    fn set_from_bytes(&mut self, bytes: &[u8]) -> Result<(), BadValue>;
    fn set_from_input(&mut self, input: Input) -> Result<(), Invalid>;
}

impl<T: Value + FromInput> Member for T {
    fn to_bytes(&self) -> ByteBuf {
        self.encode()
    }

    fn text(&self) -> Option<String> {
        self.to_text()
    }

    fn set_from_bytes(&mut self, bytes: &[u8]) -> Result<(), BadValue> {
        T::decode(bytes).map(|value| *self = value)
    }

    fn set_from_input(&mut self, input: Input) -> Result<(), Invalid> {
        T::from_input(input).map(|value| *self = value)
    }
}

impl<C: Default> Argument<C> {
    /// Gives this argument of `call` a value.
    pub fn set(&self, call: &mut C, input: Input) -> Result<(), Invalid> {
        if matches!(input, Input::Integer(number) if number < self.minimum) {
            return Err(Invalid(format!("must be {} or more", self.minimum)));
        }
        (self.get_mut)(call).set_from_input(input)
    }

    /// The default as a person would type it, if it is worth showing.
    pub fn default_text(&self) -> Option<String> {
        (self.get)(&C::default()).text()
    }

    /// The refusal for a value of this argument that is `invalid`.
    pub fn refuse(&self, invalid: Invalid) -> Refusal {
        refuse_value(self.name, invalid)
    }
}

pub(super) fn refuse_value(name: &str, Invalid(rule): Invalid) -> Refusal {
    Refusal::Other(format!("`{name}` {rule}."))
}

/// The constructor that the macro calls, and then the options that can follow a row's default.
impl<C> Argument<C> {
    pub(super) const fn new(
        (name, kind, help): (&'static str, Kind, &'static str),
        get: fn(&C) -> &dyn Member,
        get_mut: fn(&mut C) -> &mut dyn Member,
        is_default: fn(&C) -> bool,
    ) -> Self {
        // A doc comment's text starts with a space.
        let help = help.trim_ascii();
        Self {
            name,
            kind,
            help,
            tool_help: help,
            is_in_tool: true,
            is_required: false,
            setting: None,
            has_flag: true,
            short: None,
            value_name: None,
            must_know: true,
            minimum: i64::MIN,
            rule: |_| Ok(()),
            get,
            get_mut,
            is_default,
        }
    }

    /// Tells a model this in place of the doc comment. The whole tool list has only 10 KiB.
    pub(super) const fn tool_help(self, tool_help: &'static str) -> Self {
        Self { tool_help, ..self }
    }

    /// The tool refuses a call without this argument.
    pub(super) const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// The tool takes its default from this key of the config file.
    pub(super) const fn setting(self, key: &'static str) -> Self {
        Self { setting: Some(key), ..self }
    }

    /// The `cleatctl` command takes this argument in its own way, as an operand for example, or
    /// has no use for it.
    pub(super) const fn no_flag(self) -> Self {
        Self { has_flag: false, ..self }
    }

    /// Only a client's own code sets this argument: it is neither in the tool nor a flag.
    pub(super) const fn internal(self) -> Self {
        Self { is_in_tool: false, has_flag: false, ..self }
    }

    /// The flag has this one-letter form too.
    pub(super) const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    /// Help calls the flag's value this.
    pub(super) const fn value_name(self, name: &'static str) -> Self {
        Self { value_name: Some(name), ..self }
    }

    /// A model or a person may give no whole number below this.
    pub(super) const fn minimum(self, minimum: i64) -> Self {
        Self { minimum, ..self }
    }

    /// The argument must pass this check, which sees the whole call.
    pub(super) const fn rule(self, rule: fn(&C) -> Result<(), Invalid>) -> Self {
        Self { rule, ..self }
    }

    /// A daemon that does not know this argument may carry the call out without it.
    pub(super) const fn ignorable(self) -> Self {
        Self { must_know: false, ..self }
    }
}

/// An argument as it is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EncodedArgument {
    pub(super) name: String,
    /// Whether a daemon that does not know the argument must refuse the call.
    pub(super) must_know: bool,
    pub(super) value: ByteBuf,
}

/// The struct that holds one call's arguments.
pub trait Arguments: Default + Into<Call> + 'static {
    /// The call's name.
    const NAME: &'static str;
    /// Its rows in the table.
    const ROWS: &'static [Argument<Self>];

    /// Applies the rows' rules.
    fn check(&self) -> Result<(), Refusal> {
        Self::ROWS.iter().try_for_each(|row| (row.rule)(self).map_err(|fault| row.refuse(fault)))
    }

    /// Encodes the arguments that differ from their defaults. So a daemon that lacks an argument
    /// can still serve every call that does not use it.
    fn encode(&self) -> Vec<EncodedArgument> {
        let given = Self::ROWS.iter().filter(|row| !(row.is_default)(self));
        let encode = |row: &Argument<Self>| EncodedArgument {
            name: row.name.into(),
            must_know: row.must_know,
            value: (row.get)(self).to_bytes(),
        };
        given.map(encode).collect()
    }

    /// Decodes and checks the arguments. A refusal names the one at fault.
    fn decode(arguments: &[EncodedArgument]) -> Result<Self, Refusal> {
        let mut call = Self::default();
        for EncodedArgument { name, must_know, value } in arguments {
            let unknown = match Self::ROWS.iter().find(|row| row.name == name) {
                None => format!("argument `{}`", first_chars(name, 100)),
                Some(row) => match (row.get_mut)(&mut call).set_from_bytes(value) {
                    Ok(()) => continue,
                    Err(BadValue::Malformed(rule)) => return Err(row.refuse(Invalid(rule))),
                    Err(BadValue::UnknownName(choice)) => {
                        format!("choice \"{}\" of `{name}`", first_chars(&choice, 100))
                    }
                },
            };
            if *must_know {
                return Err(unsupported(&format!("{unknown} for {}", Self::NAME)));
            }
        }
        call.check()?;
        Ok(call)
    }
}

/// The refusal for something that only a later release has.
pub(super) fn unsupported(what: &str) -> Refusal {
    Refusal::Unsupported(format!("Nothing was done: cleatd {VERSION} has no {what}."))
}

/// What a call can do to its session. The methods are the words that can follow a call's name.
#[derive(Clone, Copy, Default)]
pub(super) struct Effects {
    writes_for_agent: bool,
    writes_for_person: bool,
    pub can_create: bool,
}

impl Effects {
    /// The call changes the session, so it must not be done twice, nor while a person is attached
    /// exclusively.
    pub fn writes(self) -> Self {
        Self { writes_for_agent: true, writes_for_person: true, ..self }
    }

    /// The same, but a person may always make the call.
    pub fn writes_for_agent(self) -> Self {
        Self { writes_for_agent: true, ..self }
    }

    /// The call creates its session if there is none of that name.
    pub fn creates(self) -> Self {
        Self { can_create: true, ..self }
    }

    pub fn is_write_for(self, role: Role) -> bool {
        if role == Role::Agent { self.writes_for_agent } else { self.writes_for_person }
    }
}

/// Expands the table in `calls.rs`, whose overview gives the syntax.
macro_rules! calls {
    ($(
        $(#[$about:meta])*
        $call:ident = $name:literal $(on $target:ident)? $(, $effect:ident)* {$(
            $(#[doc = $help:literal])+
            $argument:ident: $type:ty = $default:expr $(, $option:ident $(($value:expr))?)*;
        )*}
    )*) => {
        /// Something that a client asks of the daemon.
        #[derive(Debug, Clone, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Call {
            $($(#[$about])* $call($call),)*
        }

        impl Call {
            /// The call's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$call(_) => $name,)*
                }
            }

            /// The session that the call is for, if it is for one.
            pub fn target(&self) -> Option<&Target> {
                match self {
                    $($(Self::$call(call) => Some(&call.$target),)?)*
                    _ => None,
                }
            }

            fn effects(&self) -> Effects {
                match self {
                    $(Self::$call(_) => Effects::default()$(.$effect())*,)*
                }
            }

            pub(super) fn encode(&self) -> Vec<EncodedArgument> {
                match self {
                    $(Self::$call(call) => call.encode(),)*
                }
            }

            pub(super) fn decode(name: &str, given: &[EncodedArgument]) -> Result<Self, Refusal> {
                match name {
                    $($name => $call::decode(given).map(Self::$call),)*
                    _ => Err(unsupported(&format!("call `{}`", first_chars(name, 100)))),
                }
            }
        }

        $(
            $(#[$about])*
            #[derive(Debug, Clone, PartialEq, Eq)]
            #[non_exhaustive]
            pub struct $call {
                $($(#[doc = $help])+ pub $argument: $type,)*
            }

            impl Default for $call {
                fn default() -> Self {
                    Self { $($argument: $default,)* }
                }
            }

            impl $call {$(
                #[doc = concat!("Sets `", stringify!($argument), "`.")]
                #[must_use]
                pub fn $argument(mut self, value: $type) -> Self {
                    self.$argument = value;
                    self
                }
            )*}

            impl From<$call> for Call {
                fn from(call: $call) -> Self {
                    Self::$call(call)
                }
            }

            impl Arguments for $call {
                const NAME: &'static str = $name;
                const ROWS: &'static [Argument<Self>] = &[$(
                    Argument::<Self>::new(
                        (stringify!($argument), <$type>::KIND, concat!($($help),+)),
                        |call| &call.$argument,
                        |call| &mut call.$argument,
                        |call| <$type as PartialEq>::eq(&call.$argument, &$default),
                    )
                    $(.$option($($value)?))*,
                )*];
            }
        )*
    };
}

pub(super) use calls;
