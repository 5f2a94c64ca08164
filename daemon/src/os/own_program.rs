//! This daemon's own program, which an upgrade or the emptying of a cache can delete under it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Opens the program, for the keeper to start after a crash. macOS can start a program only by its
/// name, so there this opens a copy in `folder`.
pub fn open(folder: &Path) -> io::Result<File> {
    match cfg!(target_os = "linux") {
        true => File::open(path()?),
        false => File::open(lasting_copy(folder).or_else(|_| path())?),
    }
}

fn path() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// The path of a copy of the program in `folder`, which is made if need be. On macOS the copy is a
/// clone, and takes no room.
pub fn lasting_copy(folder: &Path) -> io::Result<PathBuf> {
    let own = path()?;
    if own.parent() == Some(folder) {
        return Ok(own);
    }
    let file = own.metadata()?;
    let copy = folder.join(format!("cleatd-{}-{}", file.ino(), file.mtime()));
    if !copy.exists() {
        let _ = fs::create_dir(folder);
        let draft = copy.with_extension(getrandom::u32().unwrap_or_default().to_string());
        let copied = fs::copy(own, &draft).and_then(|_| fs::rename(&draft, &copy));
        copied.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    }
    Ok(copy)
}
