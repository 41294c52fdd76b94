//! Checks that a toolchain or a build is unchanged, without a `stat` for each of its files.
//!
//! inotify reports a change to any of the files and folders, or to a folder entry on the path to them. But it misses
//! some changes, such as a write through a memory mapping that is still open. So while the files are in use, another
//! thread reads every stamp once a second.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::routes::PathEntries;
use super::scan::StatSnapshot;

const AUDIT_INTERVAL: Duration = Duration::from_secs(1);
/// Setting up the watches and closing them costs about as much as reading this many stamps.
const STAMPS_BEFORE_WATCHING: usize = 6_000;
/// The local file systems, from statfs(2): ext4, XFS, Btrfs, tmpfs and overlayfs. On any other, another host may write.
const LOCAL_FILE_SYSTEMS: [i64; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

pub struct ChangeWatch {
    stat_snapshot: Arc<StatSnapshot>,
    /// How many more stamps are read before the watches are set up.
    stamps_left: usize,
    watches: Option<Watches>,
}

struct Watches {
    events: OwnedFd,
    /// The watches of the snapshot's own files and folders.
    own: HashSet<i32>,
    /// The entries on the way to those, each as its folder's watch and its name. Other entries there do not matter.
    routes: HashSet<(i32, OsString)>,
    /// The daemon's `mountinfo`, which signals each change to the mounts.
    mounts: File,
    /// When the last reading of all the stamps began.
    audited: Instant,
    audit: Option<JoinHandle<bool>>,
}

impl ChangeWatch {
    pub fn new(stat_snapshot: StatSnapshot) -> Self {
        Self { stat_snapshot: stat_snapshot.into(), stamps_left: STAMPS_BEFORE_WATCHING, watches: None }
    }

    /// Returns true if the watches show that nothing has changed. This reads no stamp, and so does not block.
    pub fn is_quiet(&mut self) -> bool {
        if self.watches.take_if(|watches| !watches.are_quiet(&self.stat_snapshot)).is_some() {
            self.stamps_left = STAMPS_BEFORE_WATCHING;
        }
        self.watches.is_some()
    }

    /// Returns the same as `StatSnapshot::is_current`, but is cheaper when it is called often.
    pub fn is_current(&mut self) -> bool {
        if self.is_quiet() {
            return true;
        }
        self.stamps_left = self.stamps_left.saturating_sub(self.stat_snapshot.count());
        if self.stamps_left == 0 {
            // After a failure, the next try comes much later.
            (self.watches, self.stamps_left) = (Watches::start(&self.stat_snapshot), 100 * STAMPS_BEFORE_WATCHING);
        }
        // The stamps are read after the watches are set, so that no change can be missed between the two steps.
        let is_current = self.stat_snapshot.is_current();
        self.watches.take_if(|_| !is_current);
        is_current
    }
}

impl Watches {
    /// Returns `None` if the kernel has no watches left, or might not learn of a change.
    fn start(snapshot: &StatSnapshot) -> Option<Self> {
        let mounts = File::open("/proc/self/mountinfo").ok()?;
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let of_file = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE_SELF;
        let of_folder = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let watch = |path: &Path, flags| {
            LOCAL_FILE_SYSTEMS.contains(&rustix::fs::statfs(path).ok()?.f_type).then_some(())?;
            inotify::add_watch(&events, path, flags).ok()
        };
        let folders: HashSet<_> = snapshot.entries().filter_map(|(path, is_file)| (!is_file).then_some(path)).collect();
        let (mut own, mut on_the_way) = (HashSet::new(), PathEntries::default());
        for (path, is_file) in snapshot.entries() {
            if is_file || path.exists() {
                own.insert(watch(&path, if is_file { of_file } else { of_folder })?);
            }
            if path.parent().is_none_or(|it| !folders.contains(it)) || path.is_symlink() {
                on_the_way.add(&path);
            }
        }
        let entries = on_the_way.0.into_iter().filter(|(folder, _)| folder.is_dir());
        let routes = entries.map(|(folder, name)| Some((watch(&folder, of_folder)?, name))).collect::<Option<_>>()?;
        Some(Self { events, own, routes, mounts, audited: Instant::now(), audit: None })
    }

    /// Reads the waiting events, and returns whether none of them concerns the snapshot.
    fn are_unrelated(&self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4 << 10];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(error) => return error == rustix::io::Errno::AGAIN,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
            let is_on_the_way = name.is_none_or(|name| self.routes.contains(&(event.wd(), name)));
            if is_on_the_way || self.own.contains(&event.wd()) {
                return false;
            }
        }
    }

    fn are_quiet(&mut self, snapshot: &Arc<StatSnapshot>) -> bool {
        let passed_audit =
            self.audit.take_if(|audit| audit.is_finished()).is_none_or(|audit| audit.join().unwrap_or(false));
        if self.audit.is_none() && self.audited.elapsed() >= AUDIT_INTERVAL {
            let snapshot = snapshot.clone();
            let Ok(audit) = thread::Builder::new().spawn(move || snapshot.is_current()) else { return false };
            (self.audit, self.audited) = (Some(audit), Instant::now());
        }
        let mut watched = [PollFd::new(&self.events, PollFlags::IN), PollFd::new(&self.mounts, PollFlags::PRI)];
        let is_polled = poll(&mut watched, Some(&Timespec::default())).is_ok();
        let [has_events, has_other_mounts] = watched.map(|it| !it.revents().is_empty());
        passed_audit && is_polled && !has_other_mounts && (!has_events || self.are_unrelated())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::toolchain::scan::{FileGroup, FileScan};

    fn write_unseen(file: &Path) {
        let modified = file.metadata().unwrap().modified().unwrap();
        fs::write(file, "2").unwrap();
        fs::File::open(file).unwrap().set_modified(modified).unwrap();
    }

    fn relink(home: &Path, link: &str, target: &str) {
        symlink(target, home.join("new")).and_then(|()| fs::rename(home.join("new"), home.join(link))).unwrap();
    }

    #[test]
    fn every_kind_of_change_shows_at_the_next_look() {
        let changes: [fn(&Path); 9] = [
            |home| write_unseen(&home.join("1/lib/deep/file")),
            |home| write_unseen(&home.join("other/hard")),
            |home| write_unseen(&home.join("other/one")),
            |home| fs::write(home.join("1/lib/deep/added"), "").unwrap(),
            |home| fs::remove_file(home.join("1/lib/deep/file")).unwrap(),
            |home| fs::rename(home.join("2/lib/deep/file"), home.join("1/lib/deep/file")).unwrap(),
            |home| relink(home, "other/chosen", "two"),
            |home| relink(home, "other/current", "../2"),
            |home| fs::rename(home.join("1"), home.join("moved")).unwrap(),
        ];
        let homes = changes.map(|_| {
            let holder = tempfile::tempdir_in("/dev/shm").unwrap();
            let at = |path: &str| holder.path().join(path);
            for file in ["1/lib/deep/file", "2/lib/deep/file", "other/one", "other/two"].map(at) {
                fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, "1")).unwrap();
            }
            fs::hard_link(at("1/lib/deep/file"), at("other/hard")).unwrap();
            for (link, target) in
                [("other/chosen", "one"), ("1/lib/link", "../../other/chosen"), ("other/current", "../1")]
            {
                symlink(target, at(link)).unwrap();
            }
            holder
        });
        let watch = |home: &Path| {
            let group = FileGroup::new(vec![home.join("other/current/lib")], &[""; 0]).unwrap();
            ChangeWatch::new(FileScan::of(&[group]).unwrap().stat_snapshot())
        };
        assert!(!watch(homes[0].path()).is_current(), "files this fresh could change and keep their stamps");
        std::thread::sleep(Duration::from_millis(3_100));

        for (number, (change, home)) in changes.into_iter().zip(&homes).enumerate() {
            let [mut watched, mut unwatched] = [(); 2].map(|()| watch(home.path()));
            assert!((0..STAMPS_BEFORE_WATCHING).all(|_| watched.is_current()) && watched.watches.is_some());
            fs::write(home.path().join("unrelated"), "").unwrap();
            assert!(watched.is_quiet());
            change(home.path());
            assert!(!watched.is_current() && !unwatched.is_current(), "{number}");
        }
    }

    #[test]
    fn a_change_that_inotify_misses_is_found_by_the_audit() {
        let home = tempfile::tempdir_in("/dev/shm").unwrap();
        fs::write(home.path().join("file"), "1").unwrap();
        std::thread::sleep(Duration::from_millis(3_100));
        let group = FileGroup::new(vec![home.path().to_owned()], &[""; 0]).unwrap();
        let mut watch = ChangeWatch::new(FileScan::of(&[group]).unwrap().stat_snapshot());
        assert!((0..STAMPS_BEFORE_WATCHING).all(|_| watch.is_current()));
        write_unseen(&home.path().join("file"));
        let watches = watch.watches.as_mut().unwrap();
        (watches.events, watches.audited) =
            (inotify::init(CreateFlags::CLOEXEC).unwrap(), Instant::now() - AUDIT_INTERVAL);
        let started = Instant::now();
        while watch.is_current() {
            assert!(started.elapsed() < Duration::from_secs(60));
        }
    }
}
