use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::{User, eventually, free_port};

/// An sshd on loopback that lets this user in, with a scratch home on the far side.
pub struct Sshd {
    process: Child,
    /// The start of a command that logs in.
    pub ssh: String,
    pub home: PathBuf,
}

impl Sshd {
    pub fn start(user: &User) -> Self {
        let (home, port) = (user.home.join("far"), free_port());
        fs::create_dir(&home).unwrap();
        fs::write(home.join(".bash_profile"), "cd; PS1='far$ '").unwrap();
        fs::write(home.join(".zshrc"), "cd; PS1='far$ '").unwrap();
        let at = home.display();
        let made = Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(home.join("key"))
            .status();
        assert!(made.unwrap().success());
        let server = format!(
            "ListenAddress 127.0.0.1:{port}
             HostKey {at}/key
             AuthorizedKeysFile {at}/key.pub
             PidFile none
             StrictModes no
             PasswordAuthentication no
             PermitUserRC no
             PrintLastLog no
             SetEnv HOME={at}"
        );
        let client = format!(
            "HostName 127.0.0.1
             Port {port}
             IdentityFile {at}/key
             IdentitiesOnly yes
             IdentityAgent none
             UserKnownHostsFile /dev/null
             StrictHostKeyChecking no
             LogLevel error"
        );
        fs::write(home.join("server"), server).unwrap();
        fs::write(home.join("client"), client).unwrap();
        // Only an sshd that runs as root needs this, and only root can make it.
        let _ = fs::create_dir("/run/sshd");
        let mut sshd = Command::new("/usr/sbin/sshd");
        let process = sshd
            .args(["-D", "-e", "-f"])
            .arg(home.join("server"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let sshd = Self { process, ssh: format!("ssh -F {at}/client"), home: home.clone() };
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
