//! Tells that a busy toolchain is unchanged without a `stat` for each of its thousand files.
//!
//! A folder that keeps its stamp has the same files, and inotify reports a write to any of them.
//! Against what it cannot report, such as a write through a mapping, every stamp is still read once a second.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::judge::scan::Witness;

const TRUSTED_FOR: Duration = Duration::from_secs(1);
/// Setting the watches costs about as much as this many looks.
const LOOKS_BEFORE_WATCHING: u32 = 8;
/// From statfs(2): ext4, XFS, Btrfs, tmpfs and overlayfs. On others, another host may write.
const LOCAL: [i64; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

pub struct Watch {
    witness: Witness,
    /// When every stamp was last read.
    looked: Instant,
    /// How many looks have come in quick succession.
    streak: u32,
    /// With the stamps of the folders and links on the way to the files.
    watching: Option<(OwnedFd, Witness)>,
}

impl Watch {
    pub fn new(witness: Witness) -> Self {
        Self { witness, looked: Instant::now(), streak: 0, watching: None }
    }

    /// As `Witness::holds`.
    pub fn holds(&mut self) -> bool {
        self.watching.take_if(|(events, ways)| rustix::io::ioctl_fionread(&*events) != Ok(0) || !ways.holds());
        let is_busy = self.looked.elapsed() < TRUSTED_FOR;
        if is_busy && self.watching.is_some() {
            return true;
        }
        self.streak = if is_busy { self.streak.saturating_add(1) } else { 0 };
        if self.streak >= LOOKS_BEFORE_WATCHING && self.streak.is_power_of_two() {
            self.watching = self.start();
        }
        // After the watches are set, so that nothing can fall between the two.
        self.looked = Instant::now();
        let holds = self.witness.holds();
        self.watching.take_if(|_| !holds);
        holds
    }

    /// `None` where the kernel has no watch to spare, or might not know of a change.
    fn start(&self) -> Option<(OwnedFd, Witness)> {
        let events = inotify::init(CreateFlags::CLOEXEC).ok()?;
        let changes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE_SELF;
        for file in self.witness.files() {
            LOCAL.contains(&rustix::fs::statfs(&file).ok()?.f_type).then_some(())?;
            inotify::add_watch(&events, &file, changes).ok()?;
        }
        Some((events, self.witness.ways()))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::Path;

    use super::*;
    use crate::judge::scan::Scan;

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
        let watch = |home: &Path| Watch::new(Scan::of(&[home.join("other/current/lib")], &[]).unwrap().witness());
        assert!(!watch(homes[0].path()).holds(), "files this fresh could change and keep their stamps");
        std::thread::sleep(Duration::from_millis(3_100));

        for (number, (change, home)) in changes.into_iter().zip(&homes).enumerate() {
            let [mut watched, mut unwatched] = [(); 2].map(|()| watch(home.path()));
            assert!((0..4 * LOOKS_BEFORE_WATCHING).all(|_| watched.holds()) && watched.watching.is_some());
            change(home.path());
            assert!(!watched.holds() && !unwatched.holds(), "{number}");
        }
    }
}
