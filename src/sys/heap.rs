//! Keeps glibc's allocator from holding on to what a large run has freed.

/// Call it before there is a second thread.
///
/// Tasks move between threads, and by default each thread has an arena that grows to the largest
/// run that it has seen. Large buffers stay in those arenas too, once one has been freed.
pub fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set some of the allocator's numbers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's lock, and touches no page that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
