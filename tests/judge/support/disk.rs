//! A small ext4 disk, mounted where only its own daemon sees it. It takes root.

use std::fs::{self, File};
use std::io::Read;
use std::process::{Child, Command, Stdio};

use super::{Folder, Said, Setup};

pub struct Disk {
    /// It keeps the mount namespace, and ends when its stdin closes.
    holder: Child,
    folder: Folder,
}

impl Disk {
    pub fn new() -> Self {
        let folder = Folder::new();
        File::create(folder.join("image")).unwrap().set_len(32 << 20).unwrap();
        let made =
            Said::by(Command::new("/sbin/mkfs.ext4").args(["-q", "-m", "0", "-b", "4096", &folder.join("image")]));
        assert_eq!(made.status, 0, "{made:?}");
        Self::mount(folder)
    }

    /// A disk with only what has reached this one's device, and nothing that is still in its page cache.
    pub fn after_a_power_cut(&self) -> Self {
        let folder = Folder::new();
        fs::copy(self.folder.join("image"), folder.join("image")).unwrap();
        Self::mount(folder)
    }

    pub fn setup(&self) -> Setup {
        let through = ["nsenter", "--mount", "--target", &self.holder.id().to_string()].map(String::from).into();
        Setup { through, state: Some(self.folder.join("mount/state")), ..Setup::default() }
    }

    /// The path by which the tests reach a file on it.
    pub fn join(&self, name: &str) -> String {
        format!("/proc/{}/root{}/{name}", self.holder.id(), self.folder.join("mount"))
    }

    fn mount(folder: Folder) -> Self {
        // With so long between commits, nothing reaches the device unless it is synced.
        let script = "mkdir mount && mount -o loop,commit=600,noauto_da_alloc image mount && echo && exec cat";
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "sh", "-c", script]).current_dir(folder.path());
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        holder.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("this test needs root and a loop device");
        Self { holder, folder }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.holder.wait().ok();
    }
}
