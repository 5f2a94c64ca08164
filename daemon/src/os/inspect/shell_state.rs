//! Finds out whether a shell that has no hooks yet waits for a command, or for an answer.
//!
//! The terminal cannot tell. bash's `read -e`, zsh's `vared` and fish's `read` use the same line
//! editor as the prompt does, and can show any text. But bash and zsh export their global variables
//! to the modules that they load, so those can be looked up and read as a debugger would. A build
//! that lacks them gives [`Awaited::Unknown`].

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;
use std::path::Path;

use cleat_shell_integration::Shell;
use elf::ElfStream;
use elf::endian::NativeEndian;
use rustix::fs::OFlags;
use rustix::process::Pid;

use crate::engine::Awaited;

/// What the shell, which is blocked on its terminal, is reading from it.
pub fn awaited(pid: Pid, kind: Option<Shell>, executable: &Path, is_line_mode: bool) -> Awaited {
    let is_at_prompt = match kind {
        Some(Shell::Bash) => read_globals(pid, ["executing_builtin", "current_command_line_count"])
            .map(|[running_builtins, lines_of_command]| {
                running_builtins == 0 && lines_of_command == 0
            }),
        // zsh gives every pipeline a job number while it runs, even a single builtin.
        Some(Shell::Zsh) => read_globals(pid, ["thisjob", "isfirstln"])
            .map(|[running_job, is_first_line]| running_job <= 0 && is_first_line != 0),
        _ if is_sourcing(pid) => Some(false),
        _ if !is_line_mode => return Awaited::LikelyCommand,
        // dash reads a command as a whole line, and an answer one byte at a time.
        None if executable.ends_with("dash") => match requested_bytes(pid) {
            Some(1) => Some(false),
            Some(_) => return Awaited::LikelyCommand,
            None => None,
        },
        _ => None,
    };
    match is_at_prompt {
        Some(true) => Awaited::Command,
        Some(false) => Awaited::Answer,
        None => Awaited::Unknown,
    }
}

/// A number that `exec` changes. The kernel gives each new program 16 random bytes.
pub fn instance(pid: Pid) -> Option<u64> {
    let random: [u8; 16] = read_memory(pid, auxiliary_value(pid, libc::AT_RANDOM)?)?;
    // The C library makes its stack canary from these bytes, so only a hash of them is kept.
    let mut hasher = DefaultHasher::new();
    random.hash(&mut hasher);
    Some(hasher.finish())
}

/// What the kernel told the program under this `key` when it started.
fn auxiliary_value(pid: Pid, key: libc::c_ulong) -> Option<u64> {
    let bytes = fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let (words, _) = bytes.as_chunks::<{ size_of::<usize>() }>();
    let mut pairs = words.as_chunks::<2>().0.iter().map(|pair| pair.map(usize::from_ne_bytes));
    pairs.find(|[found, _]| *found == key as usize).map(|[_, value]| value as u64)
}

fn read_memory<const N: usize>(pid: Pid, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}

/// The values of the program's exported `int` variables with these names.
fn read_globals<const N: usize>(pid: Pid, names: [&str; N]) -> Option<[i32; N]> {
    let file = File::open(format!("/proc/{pid}/exe")).ok()?;
    let mut program = ElfStream::<NativeEndian, _>::open_stream(file).ok()?;
    // The whole program has been moved by as much as its entry point has.
    let shift = auxiliary_value(pid, libc::AT_ENTRY)?.wrapping_sub(program.ehdr.e_entry);
    let (symbols, strings) = program.dynamic_symbol_table().ok()??;

    let mut values = [0; N];
    for (value, name) in values.iter_mut().zip(names) {
        let symbol = symbols.iter().find(|symbol| {
            symbol.st_size == size_of::<i32>() as u64
                && strings.get_raw(symbol.st_name as usize).ok() == Some(name.as_bytes())
        })?;
        *value = i32::from_ne_bytes(read_memory(pid, symbol.st_value.wrapping_add(shift))?);
    }
    Some(values)
}

/// Whether the shell has itself opened a file just to read it, as it does while it runs one.
fn is_sourcing(pid: Pid) -> bool {
    let is_script = |descriptor: fs::DirEntry| {
        let info = format!("/proc/{pid}/fdinfo/{}", descriptor.file_name().to_str()?);
        let info = fs::read_to_string(info).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let flags = OFlags::from_bits_retain(u32::from_str_radix(flags.trim(), 8).ok()?);
        // A descriptor that it has inherited is not closed on `exec`.
        let is_own_input = flags & (OFlags::ACCMODE | OFlags::CLOEXEC) == OFlags::CLOEXEC;
        Some(is_own_input && descriptor.path().is_file())
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(is_script).any(|is_script| is_script)
}

/// How many bytes the process has asked for, if it is blocked in `read`.
fn requested_bytes(pid: Pid) -> Option<u64> {
    let call = fs::read_to_string(format!("/proc/{pid}/syscall")).ok()?;
    let mut words = call.split_whitespace();
    words.next().filter(|number| number.parse() == Ok(libc::SYS_read))?;
    u64::from_str_radix(words.nth(2)?.strip_prefix("0x")?, 16).ok()
}
