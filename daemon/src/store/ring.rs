//! The latest bytes of a stream, in memory that may outlive the daemon.

use std::ops::Range;

use memmap2::MmapMut;

use crate::os::shared_memory::{publish, word};

/// The mapping starts with two words, which are offsets in the stream.
const HEADER: usize = 16;
/// The word with the offset at which the ring was last emptied.
const ORIGIN: usize = 0;
/// The word with the highest offset that has been written.
const END: usize = 1;

/// A ring buffer that is addressed by offsets in the stream.
#[derive(Debug)]
pub struct Ring(pub MmapMut);

impl Ring {
    /// Empties the ring, for a stream that goes on from `offset`.
    pub fn begin_at(&mut self, offset: u64) {
        publish(&mut self.0, ORIGIN, offset);
        publish(&mut self.0, END, offset);
    }

    /// The same, and it overwrites what the ring held.
    pub fn erase(&mut self, offset: u64) {
        self.begin_at(offset);
        self.0[HEADER..].fill(0);
    }

    fn capacity(&self) -> u64 {
        (self.0.len() - HEADER) as u64
    }

    /// The earliest offset that it holds.
    pub fn start(&self) -> u64 {
        word(&self.0, ORIGIN).max(self.end().saturating_sub(self.capacity()))
    }

    /// The offset after the latest byte.
    pub fn end(&self) -> u64 {
        word(&self.0, END)
    }

    /// Where `range` of the stream is in the mapping: up to its end, and the rest after wrapping.
    fn places(&self, range: Range<u64>) -> [Range<usize>; 2] {
        let at = ((range.start - word(&self.0, ORIGIN)) % self.capacity()) as usize + HEADER;
        let length = (range.end - range.start) as usize;
        let first = length.min(self.0.len() - at);
        [at..at + first, HEADER..HEADER + length - first]
    }

    /// Puts `bytes` at `offset`. After a crash, output is written again at earlier offsets.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        let end = offset + bytes.len() as u64;
        let reached = self.end().max(end);
        publish(&mut self.0, END, reached);
        let start = offset.max(self.start()).min(end);
        let [first, second] = self.places(start..end);
        let (before, after) = bytes[(start - offset) as usize..].split_at(first.len());
        self.0[first].copy_from_slice(before);
        self.0[second].copy_from_slice(after);
    }

    /// As much of the end of `range` as it holds.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        let start = range.start.max(self.start());
        self.places(start..range.end.max(start)).map(|place| &self.0[place]).concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_the_latest_bytes_and_never_gives_overwritten_ones() {
        let mut ring = Ring(MmapMut::map_anon(HEADER + 8).unwrap());
        ring.begin_at(100);
        ring.write(100, b"abcde");
        assert_eq!(ring.read(0..105), b"abcde");
        ring.write(105, b"fghij");
        assert_eq!(ring.read(100..110), b"cdefghij");
        ring.write(105, b"FG");
        assert_eq!(ring.read(100..107), b"cdeFG", "written again after a crash");
        ring.write(107, b"0123456789");
        assert_eq!((ring.read(100..117), ring.read(100..105)), (b"23456789".into(), vec![]));
    }
}
