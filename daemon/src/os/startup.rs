//! Frees the daemon from whichever process happened to start it.

use std::fs::File;
use std::io;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};

use super::fork::SingleThreaded;

/// A session takes six descriptors. A shell whose client's limit is not known inherits this one, so
/// it stays modest.
const DESCRIPTORS: u64 = 4096;

/// Whether systemd has passed this process its socket, as descriptor 3.
pub fn is_socket_activated() -> bool {
    let variable = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    variable("LISTEN_PID") == Some(std::process::id()) && variable("LISTEN_FDS") > Some(0)
}

pub fn ignore(signal: i32) {
    // SAFETY: it installs no code.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

pub fn restore_default(signal: i32) {
    // SAFETY: it installs no code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Sets the name that `ps` and `pkill` know the process by.
#[cfg(target_os = "linux")]
pub fn set_name(name: &std::ffi::CStr) {
    // SAFETY: the kernel copies the string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Resets the umask, signal actions and limits that this process has inherited. The signal mask is
/// per thread, so this has to come before any other thread starts.
pub fn reset_inherited_settings(_: &SingleThreaded) {
    rustix::process::umask(Mode::from_raw_mode(0o077));
    #[cfg(target_os = "linux")]
    set_name(c"cleatd");
    // Signals stay ignored or blocked across exec, and would reach every shell so.
    (1..32).filter(|&signal| signal != libc::SIGPIPE).for_each(restore_default);
    // SAFETY: a zeroed set is valid, and outlives the calls.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
    // A limit on file sizes should fail a write, and not end the daemon.
    ignore(libc::SIGXFSZ);
    // One client's soft limits must not end the daemon, or starve the others' sessions.
    for resource in [Resource::As, Resource::Cpu, Resource::Data, Resource::Nproc] {
        let maximum = rustix::process::getrlimit(resource).maximum;
        let _ = rustix::process::setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < DESCRIPTORS) {
        let current = Some(limit.maximum.map_or(DESCRIPTORS, |most| most.min(DESCRIPTORS)));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// Gives up the terminal, the working directory and the standard streams.
pub fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    #[cfg(target_os = "macos")]
    leave_login();
    std::env::set_current_dir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(())
}

/// Moves from the login's namespace of system services to the user's. After a logout, shells would
/// otherwise lose the clipboard, DNS and the user database. This has not been run on a Mac.
#[cfg(target_os = "macos")]
fn leave_login() {
    use libc::{c_char, c_int, mach_port_t as Port, uid_t};

    const TASK_BOOTSTRAP_PORT: c_int = 4;
    unsafe extern "C" {
        static mach_task_self_: Port;
        static mut bootstrap_port: Port;
        fn bootstrap_get_root(from: Port, root: *mut Port) -> c_int;
        fn bootstrap_look_up_per_user(
            root: Port,
            service: *const c_char,
            user: uid_t,
            found: *mut Port,
        ) -> c_int;
        fn task_set_special_port(task: Port, which: c_int, port: Port) -> c_int;
    }
    let (mut root, mut users) = (0, 0);
    // SAFETY: the pointers outlive the calls, and no other thread exists to use `bootstrap_port`.
    unsafe {
        if bootstrap_get_root(bootstrap_port, &mut root) == 0
            && bootstrap_look_up_per_user(root, std::ptr::null(), libc::getuid(), &mut users) == 0
            && task_set_special_port(mach_task_self_, TASK_BOOTSTRAP_PORT, users) == 0
        {
            bootstrap_port = users;
        }
    }
}

/// Sets `SCHED_BATCH`, so that this thread does not preempt the one that reads the terminals.
pub fn give_way() {
    #[cfg(target_os = "linux")]
    // SAFETY: the parameters are valid when zeroed, and outlive the call.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
    }
}
