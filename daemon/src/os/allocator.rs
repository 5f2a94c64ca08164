//! Controls the C library's allocator.

/// Makes all threads share one heap. glibc would give each its own, and what a thread has freed
/// after compiling a large regex would be of no use to the next. Call it before threads start.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only sets a number inside the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Returns free pages to the system. By itself glibc returns only those above the last allocation
/// that is in use, so the daemon would stay near the largest size that it has ever had.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this touches only memory that the allocator holds free, under the allocator's lock.
    unsafe {
        libc::malloc_trim(0);
    }
}
