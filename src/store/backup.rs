//! Backs up a store that is in use, as a tar archive that unpacks into a state folder.

use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{BLOBS, DATABASE, Error, Store};

impl Store {
    /// The backup includes every write that was acknowledged before the call. Nothing is written to `archive` until the
    /// database has been copied.
    pub fn back_up(&self, archive: &mut impl Write) -> Result<(), Error> {
        let _alone = self.upkeep.lock();
        let copy = NamedTempFile::new_in(&self.blobs.temporary).map_err(Error::Backup)?;
        self.readers.take().execute("VACUUM INTO ?", [copy.path().to_string_lossy()])?;

        // A builder finishes its archive when it is dropped, which would make a failed backup look complete.
        let mut archive = std::mem::ManuallyDrop::new(tar::Builder::new(archive));
        archive.sparse(false);
        archive.append_path_with_name(copy.path(), DATABASE).map_err(Error::Backup)?;
        drop(copy);
        // Each blob was stored before anything referred to it. So every blob that the copy needs is there, or is in the
        // copy's journal.
        archive.append_dir(BLOBS, self.blobs.folder()).map_err(Error::Backup)?;
        for digest in self.blobs.all() {
            let path = self.blobs.stored_path(digest?);
            let name = Path::new(BLOBS).join(path.strip_prefix(self.blobs.folder()).unwrap_or(&path));
            archive.append_path_with_name(&path, name).map_err(Error::Backup)?;
        }
        archive.finish().map_err(Error::Backup)?;
        archive.get_mut().flush().map_err(Error::Backup)
    }
}
