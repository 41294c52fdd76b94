//! The code of init, and of the program's process until its exec. Both run in the launcher's memory.
//!
//! The launcher runs at the same time, and shares its heap and its thread-local variables with them. So this code must
//! not allocate, panic, take a lock, or make a libc call that can set `errno`. The allocator in `allocator` ends a child
//! that allocates, and the lints below refuse the usual ways to panic, such as `unwrap`, indexing and overflow.

#![expect(clippy::result_large_err, reason = "a box would allocate")]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::panic_in_result_fn,
        clippy::string_slice,
        clippy::todo,
        clippy::unimplemented,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod allocator;
pub mod clone;
mod forked;
pub mod init;
pub mod note;
pub mod program;
mod reaper;
pub mod request;
mod root;
pub mod shared;
pub mod shrink;
