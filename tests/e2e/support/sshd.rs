//! A real sshd on loopback, for the tests of shells on another machine.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::{User, eventually, free_port, run_program};

/// An sshd on loopback that lets this user in, with a scratch home of its own.
pub struct Sshd {
    process: Child,
    /// The start of a command that logs in.
    pub ssh: String,
    /// The home of the shells that it starts.
    pub home: PathBuf,
}

impl Sshd {
    pub fn start(user: &User) -> Self {
        let (home, port) = (user.home.join("far"), free_port());
        fs::create_dir(&home).unwrap();
        fs::write(home.join(".bash_profile"), "cd; PS1='far$ '").unwrap();
        fs::write(home.join(".zshrc"), "cd; PS1='far$ '").unwrap();
        let folder = home.display();
        let mut keygen = Command::new("ssh-keygen");
        run_program(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(home.join("key")));
        let server_config = format!(
            "ListenAddress 127.0.0.1:{port}
             HostKey {folder}/key
             AuthorizedKeysFile {folder}/key.pub
             PidFile none
             StrictModes no
             PasswordAuthentication no
             PermitUserRC no
             PrintLastLog no
             SetEnv HOME={folder}"
        );
        let client_config = format!(
            "HostName 127.0.0.1
             Port {port}
             IdentityFile {folder}/key
             IdentitiesOnly yes
             IdentityAgent none
             UserKnownHostsFile /dev/null
             StrictHostKeyChecking no
             LogLevel error"
        );
        fs::write(home.join("server"), server_config).unwrap();
        fs::write(home.join("client"), client_config).unwrap();
        // Only an sshd that runs as root needs this, and only root can make it.
        let _ = fs::create_dir("/run/sshd");
        let mut sshd = Command::new("/usr/sbin/sshd");
        let process = sshd
            .args(["-D", "-e", "-f"])
            .arg(home.join("server"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let sshd = Self { process, ssh: format!("ssh -F {folder}/client"), home: home.clone() };
        eventually("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        sshd
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
