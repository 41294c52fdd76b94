//! A backup of a store in use: a tar archive that unpacks into a state folder.

use std::io::Write;

use tempfile::NamedTempFile;

use super::{BLOBS, DATABASE, Error, Store, lock};

impl Store {
    /// It has every write that was acknowledged before the call. Nothing is written to `archive` until
    /// the database has been copied.
    pub fn back_up(&self, archive: &mut impl Write) -> Result<(), Error> {
        let _alone = lock(&self.upkeep);
        let copy = NamedTempFile::new_in(&self.blobs.temporary).map_err(Error::Backup)?;
        self.readers.take().execute("VACUUM INTO ?", [copy.path().to_string_lossy()])?;

        // A builder ends its archive when dropped, which would make one that failed look whole.
        let mut archive = std::mem::ManuallyDrop::new(tar::Builder::new(archive));
        archive.sparse(false);
        archive.append_path_with_name(copy.path(), DATABASE).map_err(Error::Backup)?;
        drop(copy);
        // Each blob was stored before anything referred to it, so the copy's are all there.
        archive.append_dir_all(BLOBS, self.blobs.folder()).and_then(|()| archive.finish()).map_err(Error::Backup)?;
        archive.get_mut().flush().map_err(Error::Backup)
    }
}
