//! A call's arguments as the flags of a `cleatctl` command.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use cleat_proto::Invalid;
use cleat_proto::v2::{Argument, Arguments, Input, Kind};

/// The call `C`, with the arguments that were given as flags. Flatten it into a command's struct.
/// Each flag's id is its argument's name.
pub struct Flags<C>(pub C);

fn flag_rows<C: Arguments>() -> impl Iterator<Item = &'static Argument<C>> {
    C::ROWS.iter().filter(|row| row.has_flag)
}

impl<C: Arguments> Args for Flags<C> {
    fn augment_args(command: Command) -> Command {
        command.args(flag_rows::<C>().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<C: Arguments> FromArgMatches for Flags<C> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(C::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for row in flag_rows::<C>() {
            let input = match row.kind {
                Kind::Boolean => Some(Input::Boolean(matches.get_flag(row.name))),
                _ => matches.get_many(row.name).and_then(|each| each.cloned().reduce(join)),
            };
            input.map(|input| row.set(&mut self.0, input)).transpose().map_err(|invalid| {
                clap::Error::raw(clap::error::ErrorKind::ValueValidation, row.refuse(invalid))
            })?;
        }
        Ok(())
    }
}

/// clap wants names and defaults that live for the whole run, so this leaks a few bytes of each.
fn flag<C: Arguments>(row: &'static Argument<C>) -> Arg {
    let long = |prefix: &str| &*format!("{prefix}{}", row.name.replace('_', "-")).leak();
    let (flag, default) = (Arg::new(row.name).short(row.short), row.default_text());
    if (row.kind, default.as_deref()) == (Kind::Boolean, Some("true")) {
        let (initial, rest) = row.help.split_at(row.help.ceil_char_boundary(1));
        let help = format!("Do not {}{rest}", initial.to_lowercase());
        return flag.long(long("no-")).help(help).action(ArgAction::SetFalse);
    }
    let flag = flag.long(long("")).help(row.help);
    if row.kind == Kind::Boolean {
        return flag.action(ArgAction::SetTrue);
    }
    let flag = flag
        .value_name(row.value_name.unwrap_or_else(|| row.name.to_uppercase().leak()))
        .default_values(default.map(|text| &*text.leak()));
    // Each value is tried as it is parsed, so that clap names the flag in the error.
    let checked = OsStringValueParser::new().try_map(|text| {
        let input = input(row.kind, text)?;
        row.set(&mut C::default(), input.clone()).map(|()| input)
    });
    match row.kind {
        Kind::Choice(names) => {
            flag.value_parser(PossibleValuesParser::new(names).map(|name| Input::Text(name.into())))
        }
        Kind::Texts | Kind::Pairs => flag.value_parser(checked).action(ArgAction::Append),
        _ => flag.value_parser(checked),
    }
}

/// What one use of a flag gives.
fn input(kind: Kind, text: OsString) -> Result<Input, Invalid> {
    Ok(match kind {
        Kind::Number => Input::Number(text.to_string_lossy().parse().or(Err(kind.expected()))?),
        Kind::Integer => Input::Integer(text.to_string_lossy().parse().or(Err(kind.expected()))?),
        Kind::Texts => Input::Texts(vec![text]),
        Kind::Pairs => {
            let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
            let mut next = || parts.next().map(|part| OsString::from_vec(part.into()));
            Input::Pairs(vec![next().zip(next()).ok_or(Invalid("it has no `=`".into()))?])
        }
        _ => Input::Text(text),
    })
}

/// Puts the uses of a repeated flag together.
fn join(mut earlier: Input, later: Input) -> Input {
    match (&mut earlier, later) {
        (Input::Texts(all), Input::Texts(more)) => all.extend(more),
        (Input::Pairs(all), Input::Pairs(more)) => all.extend(more),
        (_, later) => return later,
    }
    earlier
}
