//! Landlock limits the files, sockets and processes that can be reached. seccomp closes the
//! network, and whatever this kernel's Landlock is too old for.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use cleat_proto::v2::Sandbox;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::FileType;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{DEVICES, Grants};

/// Makes cleat use no later version of Landlock than this, so that tests can meet older kernels.
const ABI_VARIABLE: &str = "CLEAT_LANDLOCK_ABI";

/// What a process puts on itself before it runs a confined program.
pub struct Restriction {
    ruleset: RulesetCreated,
    filters: [BpfProgram; 2],
}

pub fn check(_: &Sandbox, _state: &Path) -> anyhow::Result<()> {
    abi().map(drop)
}

fn abi() -> anyhow::Result<ABI> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            ASK_VERSION,
        )
    };
    let most = std::env::var(ABI_VARIABLE).ok().and_then(|number| number.parse().ok());
    let version = (version as i32).min(most.unwrap_or(i32::MAX));
    ensure!(version > 0, "this kernel has no Landlock, which came with Linux 5.13, or it is off");
    Ok(ABI::from(version))
}

/// The restriction for `command`, whose terminal is open as `terminal`.
pub fn confine(_: &mut Command, grants: &Grants, terminal: &File) -> anyhow::Result<Restriction> {
    let abi = abi()?;
    let ruleset = ruleset(abi, grants, terminal).context("Landlock has refused the sandbox")?;
    let filters =
        filters(abi, grants.network).context("there is no seccomp filter for this CPU")?;
    Ok(Restriction { ruleset, filters })
}

fn ruleset(abi: ABI, grants: &Grants, terminal: &File) -> anyhow::Result<RulesetCreated> {
    use AccessFs::{Execute, MakeBlock, MakeChar, ReadDir, ReadFile};
    let handled = AccessFs::from_all(abi) & !(Execute | ReadDir | ReadFile);
    // By default the crate would leave out in silence what the kernel lacks.
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(handled)?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let for_file = handled & AccessFs::from_file(abi);
    let mut ruleset = ruleset.create()?.add_rule(PathBeneath::new(terminal, for_file))?;
    let fixed = DEVICES.iter().chain(&["/dev/shm"]).map(Path::new);
    for path in grants.paths.iter().map(AsRef::as_ref).chain(fixed).filter(|path| path.exists()) {
        let file = PathFd::new(path)?;
        let kind = FileType::from_raw_mode(rustix::fs::fstat(file.as_fd())?.st_mode);
        let access = if kind.is_dir() { handled & !(MakeBlock | MakeChar) } else { for_file };
        ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(ruleset)
}

/// One filter for the calls that are denied, and one for those that are to seem missing.
fn filters(abi: ABI, has_network: bool) -> anyhow::Result<[BpfProgram; 2]> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let rule = |index, comparison, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            comparison,
            value,
        )?])
    };
    let unix = libc::AF_UNIX as u64;
    // A call with no rules is always matched.
    let mut denied = BTreeMap::new();
    #[allow(clippy::unnecessary_cast, reason = "musl has another type for these")]
    let typing = [libc::TIOCSTI as u64, libc::TIOCLINUX as u64].map(|request| rule(1, Eq, request));
    denied.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<Vec<_>, _>>()?);
    // Before version 9 Landlock does not see a socket's path, and seccomp never does.
    let sees_sockets = abi >= ABI::V9;
    match (has_network, sees_sockets) {
        (true, true) => None,
        (true, false) => denied.insert(libc::SYS_socket, vec![rule(0, Eq, unix)?]),
        (false, true) => denied.insert(libc::SYS_socket, vec![rule(0, Ne, unix)?]),
        (false, false) => denied.insert(libc::SYS_socket, Vec::new()),
    };
    if !sees_sockets {
        // One of a pair of datagram sockets can send to any address. `SOCK_RAW` makes those too.
        let kinds = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|it| rule(1, MaskedEq(0xf), it as u64));
        denied.insert(libc::SYS_socketpair, kinds.into_iter().collect::<Result<_, _>>()?);
    }
    // io_uring opens sockets where seccomp does not see it.
    let mut missing = BTreeMap::from([(libc::SYS_io_uring_setup, Vec::new())]);
    if abi < ABI::V3 {
        // Landlock does not see a file being emptied without being opened for writing.
        let (mask, flags) = ((libc::O_ACCMODE | libc::O_TRUNC) as u64, libc::O_TRUNC as u64);
        let emptying = |index| [flags, mask].map(|value| rule(index, MaskedEq(mask), value));
        let emptying = |index| emptying(index).into_iter().collect::<Result<_, _>>();
        denied.extend([(libc::SYS_truncate, Vec::new()), (libc::SYS_openat, emptying(2)?)]);
        #[cfg(target_arch = "x86_64")]
        denied.insert(libc::SYS_open, emptying(1)?);
        missing.insert(libc::SYS_openat2, Vec::new());
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 numbers of the same calls would get past the filter. Its `ioctl` is 514.
        let calls: Vec<_> = denied.keys().chain(missing.keys()).copied().chain([514]).collect();
        missing.extend(calls.into_iter().map(|call| (call | 0x4000_0000, Vec::new())));
    }
    let compile = |rules, error: i32| {
        let (action, cpu) =
            (SeccompAction::Errno(error as u32), std::env::consts::ARCH.try_into()?);
        anyhow::Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, cpu)?.try_into()?)
    };
    Ok([compile(denied, libc::EACCES)?, compile(missing, libc::ENOSYS)?])
}

impl Restriction {
    /// Confines the calling thread, and all that it starts. It fails unless all of it is enforced.
    pub fn apply(self) -> io::Result<()> {
        let status = self.ruleset.restrict_self().map_err(|_| io::Error::last_os_error())?;
        if status.ruleset != RulesetStatus::FullyEnforced || !status.no_new_privs {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let apply = |filter: &BpfProgram| seccompiler::apply_filter(filter);
        self.filters.iter().try_for_each(apply).map_err(|_| io::Error::last_os_error())
    }
}
