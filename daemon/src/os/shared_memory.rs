//! Memory that outlives the daemon and never reaches a disk: a [kept](super::kept) anonymous file.
//!
//! Writing to it takes no system call. A process can die between any two instructions, so each
//! structure in it is made valid by a single store that comes after its contents. Every release
//! must agree on the layout.

use std::cell::Cell;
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

/// A file with room for some parts. Where `ulimit -f` forbids a file so large, the parts are
/// ordinary memory that ends with the daemon.
#[derive(Debug)]
pub struct SharedMemory {
    file: Option<Rc<Kept>>,
    /// A bit for each part that has not been given out. Each has one owner, so that no two
    /// mappings of it can be borrowed at once.
    free_parts: Cell<u64>,
}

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
            Err(rustix::io::Errno::FBIG) => Ok(Self::new(None, parts)),
            sized => Ok(sized.map(|()| Self::new(Some(Kept::new(file)), parts))?),
        }
    }

    /// Takes over an earlier daemon's file.
    pub fn adopt(file: Kept, parts: u64) -> io::Result<Self> {
        // Touching a mapping past the file's end would kill the process.
        if file.metadata()?.len() < parts * PART {
            return Err(io::Error::other(format!(
                "descriptor {} is not shared memory",
                file.as_raw_fd()
            )));
        }
        Ok(Self::new(Some(file), parts))
    }

    fn new(file: Option<Kept>, parts: u64) -> Self {
        Self { file: file.map(Rc::new), free_parts: Cell::new((1 << parts) - 1) }
    }

    /// The file's descriptor, unless this is ordinary memory.
    pub fn number(&self) -> Option<RawFd> {
        Some(self.file.as_ref()?.as_raw_fd())
    }

    /// Takes a part, and maps its first `length` bytes.
    pub fn part(&self, index: u64, length: usize) -> io::Result<MmapMut> {
        let free = self.free_parts.get();
        if free >> index & 1 == 0 || length as u64 > PART {
            return Err(io::Error::other(format!(
                "part {index} of shared memory is not available"
            )));
        }
        self.free_parts.set(free ^ 1 << index);
        // SAFETY: the range is within a part that has just been given to this one owner.
        unsafe { map(self.file.as_deref(), index * PART, length) }
    }

    pub fn record_cell(&self, index: u64) -> io::Result<RecordCell> {
        let head = self.part(index, PAGE)?;
        Ok(RecordCell { head, file: self.file.clone(), offset: index * PART })
    }

    pub fn replay_buffer(&self, index: u64) -> io::Result<ReplayBuffer> {
        Ok(ReplayBuffer { memory: self.part(index, PAGE)?, end: ReplayBuffer::START })
    }
}

/// Maps a range of `file`, or else ordinary memory.
///
/// # Safety
///
/// The range must be within the file, and no other live mapping may overlap it.
unsafe fn map(file: Option<&Kept>, offset: u64, length: usize) -> io::Result<MmapMut> {
    let Some(file) = file else { return MmapMut::map_anon(length) };
    // SAFETY: the file has no name and never shrinks, and only one daemon runs at a time.
    unsafe { MmapOptions::new().offset(offset).len(length).map_mut(file.as_raw_fd()) }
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

/// Unmaps `_memory`, and gives its pages back to the system where that is possible.
fn release(_memory: MmapMut) {
    #[cfg(target_os = "linux")]
    // SAFETY: the memory then reads as zeros, and since it is owned here nothing borrows it.
    let _ = unsafe { _memory.unchecked_advise(memmap2::UncheckedAdvice::Remove) };
}

/// Holds one record. It has two sides: a new record is written on the side that is not in use, and
/// then one word switches over. That word is the record's length times two, plus its side.
#[derive(Debug)]
pub struct RecordCell {
    /// That word, and both sides for small records. Large ones are mapped only while they are used.
    head: MmapMut,
    file: Option<Rc<Kept>>,
    offset: u64,
}

impl RecordCell {
    /// The word for a cell whose record is out of date. No record has a length of 0.
    const INVALID: u64 = 1;
    const SMALL: usize = PAGE / 2 - 8;
    const LARGE: u64 = PART / 2 - PAGE as u64;

    fn current(&self) -> (usize, usize) {
        let word = word(&self.head, 0) as usize;
        (word & 1, word >> 1)
    }

    fn small(&mut self, side: usize) -> &mut [u8] {
        &mut self.head[side * PAGE / 2 + 8..][..Self::SMALL]
    }

    fn large(&mut self, side: usize, length: usize) -> io::Result<MmapMut> {
        if length as u64 > Self::LARGE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let offset = self.offset + side as u64 * PART / 2 + PAGE as u64;
        // SAFETY: the range is in this cell's part and past its head. Each caller drops the mapping
        // before it makes another.
        unsafe { map(self.file.as_deref(), offset, length) }
    }

    pub fn write(&mut self, value: &impl Record) -> io::Result<()> {
        let (old_side, old_length) = self.current();
        let side = 1 - old_side;
        let bytes = saved::encode(value)?;
        let length = bytes.len();
        match self.small(side).get_mut(..length) {
            Some(room) => room.copy_from_slice(&bytes),
            None => self.large(side, length)?.copy_from_slice(&bytes),
        }
        publish(&mut self.head, 0, (length << 1 | side) as u64);
        if old_length > Self::SMALL {
            self.large(old_side, old_length).into_iter().for_each(release);
        }
        Ok(())
    }

    /// Makes [`RecordCell::read`] fail until the next write, since the record is out of date.
    pub fn invalidate(&mut self) {
        publish(&mut self.head, 0, Self::INVALID);
    }

    /// The record, if one has been written.
    pub fn read<T: Record + DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let value = match self.current() {
            (0, 0) => return Ok(None),
            (_, 0) => return Err(io::Error::other("its latest record could not be saved")),
            (side, length @ ..=Self::SMALL) => saved::decode(&self.small(side)[..length]),
            (side, length) => saved::decode(&self.large(side, length)?),
        };
        value.map(Some)
    }
}

/// Output that has been read from a terminal since the last checkpoint, for the next daemon to
/// give the engine again.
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

    /// The same file, as the next daemon would find it.
    fn reopen(memory: &SharedMemory) -> SharedMemory {
        let file = memory.file.as_ref().unwrap().try_clone().unwrap();
        SharedMemory::adopt(Kept::new(file), 1).unwrap()
    }

    fn screen(length: usize) -> Screen<'static> {
        Screen { offset: 0, bytes: vec![b'x'; length].into() }
    }

    #[test]
    fn a_cell_holds_its_latest_record_of_any_size() {
        let memory = SharedMemory::create(1).unwrap();
        let mut cell = memory.record_cell(0).unwrap();
        assert_eq!(cell.read::<Screen>().unwrap(), None);
        let around_the_small_limit = RecordCell::SMALL - 60..RecordCell::SMALL;
        for length in around_the_small_limit.chain([3 << 20, 5 << 20, 0, 70_000]) {
            cell.write(&screen(length)).unwrap();
            assert_eq!(
                reopen(&memory).record_cell(0).unwrap().read().unwrap(),
                Some(screen(length))
            );
        }
    }

    #[test]
    fn a_record_that_is_out_of_date_is_not_mistaken_for_none_or_for_current() {
        let mut cell = SharedMemory::create(1).unwrap().record_cell(0).unwrap();
        cell.write(&screen(5)).unwrap();
        assert!(cell.write(&screen(PART as usize / 2)).is_err());
        cell.invalidate();
        assert!(cell.read::<Screen>().is_err());
        cell.write(&screen(7)).unwrap();
        assert_eq!(cell.read().unwrap(), Some(screen(7)));
    }

    #[test]
    fn a_part_is_given_out_once_and_only_from_a_file_that_has_it() {
        let memory = SharedMemory::create(2).unwrap();
        assert_eq!(
            [1, 1, 2, 0].map(|index| memory.part(index, 8).is_ok()),
            [true, false, false, true]
        );
        assert!(SharedMemory::adopt(Kept::new(tempfile::tempfile().unwrap()), 1).is_err());
    }

    #[test]
    fn a_replay_buffer_gives_back_only_what_no_checkpoint_covers() {
        let memory = SharedMemory::create(1).unwrap();
        let mut buffer = memory.replay_buffer(0).unwrap();
        let put = |buffer: &mut ReplayBuffer, text: &[u8]| {
            assert_eq!(buffer.fill(|mut room| io::Write::write(&mut room, text).unwrap()), text)
        };
        let recover = |covered| reopen(&memory).replay_buffer(0).unwrap().recover(covered).to_vec();
        put(&mut buffer, b"old output");
        let covered = buffer.round();
        assert_eq!(recover(covered), b"", "it died before clearing");
        buffer.end = ReplayBuffer::START;
        put(&mut buffer, b"new");
        assert_eq!(recover(covered), b"new");
    }
}
