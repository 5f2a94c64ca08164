//! A stand-in for the daemon's socket, which passes frames on and can change them on the way.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use super::User;

/// Who sent a greeting or a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Client,
    Daemon,
}

/// What a test does to the traffic.
pub trait Edits: Send + Sync + 'static {
    /// The protocol that a greeting is to name in place of `protocol`.
    fn greeting(&self, _from: Side, protocol: u8) -> u8 {
        protocol
    }

    /// The frames to pass on in place of one, without their lengths. `None` ends the connection.
    fn frame(&self, _from: Side, frame: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        Some(vec![frame])
    }
}

/// A socket in front of the user's daemon.
pub struct Relay<E> {
    pub edits: Arc<E>,
    connections: Arc<AtomicUsize>,
    /// The `CLEAT_HOME` of the clients that go through it.
    home: PathBuf,
}

impl<E: Edits> Relay<E> {
    /// Starts the user's daemon, and a relay in front of it.
    pub fn start(user: &User, edits: E) -> Self {
        user.ctl_text(&["daemon", "start"]);
        let (socket, home) = (user.socket(), user.root().join("relay"));
        fs::DirBuilder::new().mode(0o700).create(&home).unwrap();
        // By the lock, a client tells a daemon that is restarting from none, and starts no other.
        let lock = Path::new(socket.file_name().unwrap()).with_extension("lock");
        symlink(user.state.join(&lock), home.join(&lock)).unwrap();
        let listener = UnixListener::bind(home.join(socket.file_name().unwrap())).unwrap();
        let relay = Self { edits: Arc::new(edits), connections: Arc::default(), home };
        let (edits, connections) = (relay.edits.clone(), relay.connections.clone());
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                connections.fetch_add(1, Ordering::Relaxed);
                let daemon = UnixStream::connect(&socket).unwrap();
                let ends = [(Side::Client, &client, &daemon), (Side::Daemon, &daemon, &client)];
                for (side, from, to) in ends {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let edits = edits.clone();
                    thread::spawn(move || {
                        let _ = pass(side, &from, &to, &*edits);
                        [from, to].map(|end| end.shutdown(Shutdown::Both))
                    });
                }
            }
        });
        relay
    }

    /// One of cleat's programs, which is to go through the relay.
    pub fn command(&self, user: &User, program: &str) -> Command {
        let mut command = user.command(program);
        command.env("CLEAT_HOME", &self.home);
        command
    }

    /// Runs `cleatctl` through the relay, and gives its stdout or else its stderr.
    pub fn ctl(&self, user: &User, arguments: &[&str]) -> Result<String, String> {
        let output = self.command(user, "cleatctl").args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

fn pass(
    side: Side,
    mut from: &UnixStream,
    mut to: &UnixStream,
    edits: &impl Edits,
) -> io::Result<()> {
    let mut greeting = [0; 8];
    from.read_exact(&mut greeting)?;
    greeting[7] = edits.greeting(side, greeting[7]);
    to.write_all(&greeting)?;
    loop {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        from.read_exact(&mut frame)?;
        let Some(frames) = edits.frame(side, frame) else { return Ok(()) };
        for frame in frames {
            to.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat())?;
        }
    }
}

/// Where `text` is in `frame`.
pub fn find(frame: &[u8], text: &str) -> Option<usize> {
    frame.windows(text.len()).position(|window| window == text.as_bytes())
}
