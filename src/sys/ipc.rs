//! The memory that the System V objects of this process's IPC namespace hold.

/// The kernel gives each semaphore a cache line, and each message a header of about this size.
const ITEM_SIZE: u64 = 64;

/// Returns the bytes in shared segments, message queues and semaphores. It is zero if the kernel has no System V IPC.
pub fn system_v_memory() -> u64 {
    segments() + messages() + semaphores()
}

fn segments() -> u64 {
    const SHM_INFO: libc::c_int = 14;
    const RESIDENT_PAGES: usize = 2;
    let mut info: [libc::c_ulong; 16] = [0; 16];
    // SAFETY: the kernel writes at most a `struct shm_info`, which fills six elements of `info`.
    unsafe { libc::shmctl(0, SHM_INFO, info.as_mut_ptr().cast()) };
    info[RESIDENT_PAGES] * rustix::param::page_size() as u64
}

fn messages() -> u64 {
    const COUNT: usize = 1;
    const BYTES: usize = 6;
    let mut info: [u32; 32] = [0; 32];
    // SAFETY: the kernel writes at most a `struct msginfo`, which fills eight elements of `info`.
    unsafe { libc::msgctl(0, libc::MSG_INFO, info.as_mut_ptr().cast()) };
    u64::from(info[COUNT]) * ITEM_SIZE + u64::from(info[BYTES])
}

fn semaphores() -> u64 {
    const COUNT: usize = 9;
    let mut info: [u32; 32] = [0; 32];
    // SAFETY: the kernel writes at most a `struct seminfo`, which fills ten elements of `info`.
    unsafe { libc::semctl(0, 0, libc::SEM_INFO, info.as_mut_ptr()) };
    u64::from(info[COUNT]) * ITEM_SIZE
}
