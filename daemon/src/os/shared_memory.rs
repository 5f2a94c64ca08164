//! Memory that outlives the daemon, and never reaches a disk: a [kept](super::kept) anonymous file.
//!
//! Writing to it takes no system call. A process can die between any two instructions, so each
//! structure in it becomes valid by a single store, after its contents.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{MmapMut, MmapOptions};
use serde::de::DeserializeOwned;

use super::kept::Kept;
use crate::saved::{self, Record};

/// The room for each part. Only the pages that are written take memory.
const PART: u64 = 128 << 20;
/// Parts start at multiples of this, which no page is larger than.
const PAGE: usize = 64 << 10;

/// A file with room for some parts. Where `ulimit -f` forbids one so large, there is none, and the
/// parts are ordinary memory that ends with the daemon.
#[derive(Debug, Clone)]
pub struct SharedMemory(Option<Rc<Kept>>);

#[cfg(target_os = "linux")]
fn anonymous_file() -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create("cleat-memory", rustix::fs::MemfdFlags::CLOEXEC)?)
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file() -> io::Result<OwnedFd> {
    use rustix::shm::{self, Mode, OFlags};
    let name = format!("/cleat-{:016x}", getrandom::u64().map_err(io::Error::other)?);
    let file =
        shm::open(&name, OFlags::CREATE | OFlags::EXCL | OFlags::RDWR, Mode::RUSR | Mode::WUSR)?;
    shm::unlink(&name)?;
    Ok(file)
}

impl SharedMemory {
    pub fn create(parts: u64) -> io::Result<Self> {
        let file = anonymous_file()?;
        match rustix::fs::ftruncate(&file, parts * PART) {
            Err(rustix::io::Errno::FBIG) => Ok(Self(None)),
            sized => Ok(sized.map(|()| Self::adopt(Kept::new(file)))?),
        }
    }

    pub fn adopt(file: Kept) -> Self {
        Self(Some(Rc::new(file)))
    }

    pub fn number(&self) -> Option<RawFd> {
        Some(self.0.as_ref()?.as_raw_fd())
    }

    /// The start of a part, as plain memory.
    pub fn memory(&self, part: u64, length: usize) -> io::Result<MmapMut> {
        self.map(part * PART, length)
    }

    fn map(&self, offset: u64, length: usize) -> io::Result<MmapMut> {
        let Some(file) = self.number() else { return MmapMut::map_anon(length) };
        // SAFETY: the file has no name and never shrinks, only one daemon runs at a time, and that
        // maps each range once.
        unsafe { MmapOptions::new().offset(offset).len(length).map_mut(file) }
    }

    pub fn cell(&self, part: u64) -> io::Result<Cell> {
        Ok(Cell { head: self.memory(part, PAGE)?, memory: self.clone(), offset: part * PART })
    }

    pub fn replay_buffer(&self, part: u64) -> io::Result<ReplayBuffer> {
        Ok(ReplayBuffer { memory: self.memory(part, PAGE)?, end: ReplayBuffer::START })
    }
}

/// The number in the `index`th eight bytes of `memory`.
pub fn word(memory: &[u8], index: usize) -> u64 {
    u64::from_ne_bytes(memory.as_chunks().0[index])
}

/// Sets that number with one store, which comes after every earlier write and before every later.
pub fn publish(memory: &mut MmapMut, index: usize, value: u64) {
    let place = memory[index * 8..][..8].as_mut_ptr().cast::<u64>();
    compiler_fence(Ordering::SeqCst);
    // SAFETY: it is within the mapping, which is aligned to a page.
    unsafe { place.write_volatile(value) };
    compiler_fence(Ordering::SeqCst);
}

/// Gives the pages of a mapping back to the system, where that is possible.
fn release(_memory: &MmapMut) {
    #[cfg(target_os = "linux")]
    // SAFETY: the memory then reads as zeros, and nothing borrows it.
    let _ = unsafe { _memory.unchecked_advise(memmap2::UncheckedAdvice::Remove) };
}

/// One value, as MessagePack with field names. A new one is written beside the old, and then one
/// word switches over: its length, times two, plus which of the two sides it is on.
#[derive(Debug)]
pub struct Cell {
    /// That word, and both sides for small values. Large ones are mapped only while they are used.
    head: MmapMut,
    memory: SharedMemory,
    offset: u64,
}

impl Cell {
    const SMALL: usize = PAGE / 2 - 8;
    const LARGE: u64 = PART / 2 - PAGE as u64;

    fn current(&self) -> (usize, usize) {
        let word = word(&self.head, 0) as usize;
        (word & 1, word >> 1)
    }

    fn small(&mut self, side: usize) -> &mut [u8] {
        &mut self.head[side * PAGE / 2 + 8..][..Self::SMALL]
    }

    fn large(&self, side: usize, length: usize) -> io::Result<MmapMut> {
        if length as u64 > Self::LARGE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.memory.map(self.offset + side as u64 * PART / 2 + PAGE as u64, length)
    }

    pub fn write(&mut self, value: &impl Record) -> io::Result<()> {
        let (old_side, old_length) = self.current();
        let side = 1 - old_side;
        let mut room = self.small(side);
        let length = if saved::encode(value, &mut room).is_ok() {
            Self::SMALL - room.len()
        } else {
            let mut bytes = Vec::new();
            saved::encode(value, &mut bytes)?;
            self.large(side, bytes.len())?.copy_from_slice(&bytes);
            bytes.len()
        };
        publish(&mut self.head, 0, (length << 1 | side) as u64);
        if old_length > Self::SMALL {
            self.large(old_side, old_length).iter().for_each(release);
        }
        Ok(())
    }

    /// The value, if one has been written.
    pub fn read<T: Record + DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let value = match self.current() {
            (_, 0) => return Ok(None),
            (side, length @ ..=Self::SMALL) => saved::decode(&self.small(side)[..length]),
            (side, length) => saved::decode(&self.large(side, length)?),
        };
        value.map(Some)
    }
}

/// Output that has been read from a terminal since the last checkpoint.
///
/// The kernel copies straight into it, and it is otherwise zero. So output is here as soon as it
/// has left the terminal, even if the daemon dies inside the `read`.
#[derive(Debug)]
pub struct ReplayBuffer {
    /// A count of rounds, and then the output.
    memory: MmapMut,
    end: usize,
}

impl ReplayBuffer {
    const START: usize = 8;

    /// The number that a checkpoint records, to say that it covers what is here now.
    pub fn round(&self) -> u64 {
        word(&self.memory, 0)
    }

    pub fn room(&self) -> usize {
        self.memory.len() - self.end
    }

    /// Has `read` put more output in, and returns that.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> usize) -> &[u8] {
        let start = self.end;
        self.end += read(&mut self.memory[start..]);
        &self.memory[start..self.end]
    }

    /// Starts the next round, once a checkpoint covers this one.
    pub fn clear(&mut self) {
        self.memory[Self::START..self.end].fill(0);
        self.end = Self::START;
        let next = self.round() + 1;
        publish(&mut self.memory, 0, next);
    }

    /// The output that came after the checkpoint which covers round `covered`.
    pub fn recover(&mut self, covered: u64) -> &[u8] {
        let last = self.memory.iter().rposition(|&byte| byte != 0);
        self.end = last.map_or(0, |at| at + 1).max(Self::START);
        if self.round() == covered {
            self.clear();
        }
        &self.memory[Self::START..self.end]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::v2::Screen;

    #[test]
    fn a_cell_holds_its_latest_value_of_any_size() {
        let memory = SharedMemory::create(1).unwrap();
        let mut cell = memory.cell(0).unwrap();
        assert_eq!(cell.read::<Screen>().unwrap(), None);
        for length in (Cell::SMALL - 60..Cell::SMALL).chain([3 << 20, 5 << 20, 0, 70_000]) {
            let value = Screen { offset: 0, bytes: vec![b'x'; length].into() };
            cell.write(&value).unwrap();
            assert_eq!(memory.cell(0).unwrap().read().unwrap(), Some(value));
        }
    }

    #[test]
    fn an_inbox_gives_back_only_what_no_checkpoint_covers() {
        let memory = SharedMemory::create(1).unwrap();
        let mut inbox = memory.replay_buffer(0).unwrap();
        let put = |inbox: &mut ReplayBuffer, text: &[u8]| {
            assert_eq!(inbox.fill(|mut room| io::Write::write(&mut room, text).unwrap()), text)
        };
        put(&mut inbox, b"old output");
        let covered = inbox.round();
        assert_eq!(
            memory.replay_buffer(0).unwrap().recover(covered),
            b"",
            "it died before clearing"
        );
        inbox.end = ReplayBuffer::START;
        put(&mut inbox, b"new");
        assert_eq!(memory.replay_buffer(0).unwrap().recover(covered), b"new");
    }
}
