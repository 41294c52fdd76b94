//! Checks that a toolchain is unchanged, without a `stat` for each of its thousands of files.
//!
//! inotify reports a change to any of the files and folders. But it misses some changes, such as a write through a memory
//! mapping that is still open. So while the toolchain is in use, another thread reads every stamp once a second.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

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
    /// The listed paths, and the links that lead out of them. No event shows that such a path leads somewhere else.
    entrances: StatSnapshot,
    /// When the last reading of all the stamps began.
    audited: Instant,
    audit: Option<JoinHandle<bool>>,
}

impl ChangeWatch {
    pub fn new(stat_snapshot: StatSnapshot) -> Self {
        Self { stat_snapshot: stat_snapshot.into(), stamps_left: STAMPS_BEFORE_WATCHING, watches: None }
    }

    /// Returns the same as `StatSnapshot::is_current`, but is cheaper when it is called often.
    pub fn is_current(&mut self) -> bool {
        if let Some(watches) = &mut self.watches {
            if watches.are_quiet(&self.stat_snapshot) {
                return true;
            }
            (self.watches, self.stamps_left) = (None, STAMPS_BEFORE_WATCHING);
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
        let events = inotify::init(CreateFlags::CLOEXEC).ok()?;
        let of_file = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE_SELF;
        let of_folder = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let folders: HashSet<_> = snapshot.entries().filter_map(|(path, is_file)| (!is_file).then_some(path)).collect();
        for (path, is_file) in snapshot.entries().filter(|(path, is_file)| *is_file || path.exists()) {
            LOCAL_FILE_SYSTEMS.contains(&rustix::fs::statfs(&path).ok()?.f_type).then_some(())?;
            inotify::add_watch(&events, &path, if is_file { of_file } else { of_folder }).ok()?;
        }
        let paths = snapshot.entries().map(|(path, _)| path);
        let (listed, inner): (Vec<_>, _) = paths.partition(|path| path.parent().is_none_or(|it| !folders.contains(it)));
        let watched: Vec<_> = listed.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let leads_out =
            |link: &PathBuf| link.canonicalize().ok().is_none_or(|to| !watched.iter().any(|it| to.starts_with(it)));
        let entrances = inner.into_iter().filter(|path| path.is_symlink() && leads_out(path)).chain(listed);
        Some(Self { events, entrances: StatSnapshot::of_paths(entrances), audited: Instant::now(), audit: None })
    }

    fn are_quiet(&mut self, snapshot: &Arc<StatSnapshot>) -> bool {
        let passed_audit =
            self.audit.take_if(|audit| audit.is_finished()).is_none_or(|audit| audit.join().unwrap_or(false));
        if self.audit.is_none() && self.audited.elapsed() >= AUDIT_INTERVAL {
            let snapshot = snapshot.clone();
            let Ok(audit) = thread::Builder::new().spawn(move || snapshot.is_current()) else { return false };
            (self.audit, self.audited) = (Some(audit), Instant::now());
        }
        passed_audit && rustix::io::ioctl_fionread(&self.events) == Ok(0) && self.entrances.is_current()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::Path;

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
        let changes: [fn(&Path); 8] = [
            |home| write_unseen(&home.join("1/lib/deep/file")),
            |home| write_unseen(&home.join("other/hard")),
            |home| write_unseen(&home.join("other/one")),
            |home| fs::write(home.join("1/lib/deep/added"), "").unwrap(),
            |home| fs::remove_file(home.join("1/lib/deep/file")).unwrap(),
            |home| fs::rename(home.join("2/lib/deep/file"), home.join("1/lib/deep/file")).unwrap(),
            |home| relink(home, "other/chosen", "two"),
            |home| relink(home, "other/current", "../2"),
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
