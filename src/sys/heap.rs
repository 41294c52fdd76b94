//! Keeps glibc's allocator from holding on to what a large run has freed.

/// Call this before the process starts a second thread.
///
/// Tasks move between threads, and by default each thread has an arena that grows to fit the largest run that it has
/// handled. Once a large buffer has been freed, later large buffers also stay in those arenas. But each arena has one
/// lock, so a large host needs several.
pub fn keep_heap_small(runtime_threads: usize) {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes no pointers, and only sets the allocator's parameters.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, runtime_threads.div_ceil(2).try_into().unwrap_or(1));
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes the allocator's lock, and touches no page that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
