//! The process's allocator. It is the system's, except that it ends a child that uses the launcher's heap.
//!
//! A child is recognised by the stack that it runs on. If its allocation went ahead, it could corrupt the heap under
//! the launcher, which takes no lock because it believes that it has only one thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

/// The exit status of a child that has used the heap.
pub const USED_THE_HEAP: i32 = 70;

#[global_allocator]
static ALLOCATOR: GuardedAllocator = GuardedAllocator;
/// The addresses of the children's stacks. The length is zero in every process but a launcher.
static FORBIDDEN_START: AtomicUsize = AtomicUsize::new(0);
static FORBIDDEN_LENGTH: AtomicUsize = AtomicUsize::new(0);

struct GuardedAllocator;

/// From now on, code whose stack is in this range may not use the heap.
pub fn forbid_on_stacks(start: usize, length: usize) {
    FORBIDDEN_START.store(start, Ordering::Relaxed);
    FORBIDDEN_LENGTH.store(length, Ordering::Relaxed);
}

/// Only a child that was forked, and so has a heap of its own, may call this.
pub fn allow_in_fork() {
    FORBIDDEN_LENGTH.store(0, Ordering::Relaxed);
}

fn exit_if_in_child() {
    let on_stack = 0u8;
    let offset = (&raw const on_stack).addr().wrapping_sub(FORBIDDEN_START.load(Ordering::Relaxed));
    if offset < FORBIDDEN_LENGTH.load(Ordering::Relaxed) {
        let message = b"judged: a child of the launcher has used the heap, which is a bug\n";
        rustix::io::write(rustix::stdio::stderr(), message).ok();
        // SAFETY: `_exit` touches no memory of the process and does not return.
        unsafe { libc::_exit(USED_THE_HEAP) }
    }
}

// SAFETY: every method either ends the process or passes its arguments to the system's allocator unchanged.
unsafe impl GlobalAlloc for GuardedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        exit_if_in_child();
        // SAFETY: the caller keeps the same contract for both allocators.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        exit_if_in_child();
        // SAFETY: the caller keeps the same contract for both allocators.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        exit_if_in_child();
        // SAFETY: the pointer came from the system's allocator, and the caller keeps the rest of the contract.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        exit_if_in_child();
        // SAFETY: the pointer came from the system's allocator, and the caller keeps the rest of the contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
