//! `cleatctl completions` and `cleatctl man`, both made from the same definitions as `--help`.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, ensure};
use clap::CommandFactory;

use super::Arguments;
use crate::client::installed;
use crate::print;

/// Print a shell's completions for cleatctl
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> io::Result<()> {
        // The generator panics if a write fails, as one to a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "cleatctl", &mut script);
        print::bytes(&script)
    }
}

/// Print cleatctl's man page, or write all of cleat's
#[derive(clap::Args)]
pub struct Man {
    /// The folder for the pages of the three programs and of each subcommand
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> anyhow::Result<()> {
        let Some(folder) = self.folder else {
            return Ok(clap_mangen::Man::new(Arguments::command()).render(&mut io::stdout())?);
        };
        let daemon =
            Command::new(installed("cleatd")).arg("--man").output().context("cannot run cleatd")?;
        ensure!(daemon.status.success(), "cleatd did not give its man page ({})", daemon.status);
        let write = || {
            fs::create_dir_all(&folder)?;
            clap_mangen::generate_to(Arguments::command(), &folder)?;
            clap_mangen::generate_to(crate::mcp::Arguments::command(), &folder)?;
            fs::write(folder.join("cleatd.1"), daemon.stdout)
        };
        write().with_context(|| format!("cannot write to {}", folder.display()))
    }
}
