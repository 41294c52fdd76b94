//! The whole output of a lone execution.

use std::io::{self, Seek};

use tempfile::{SpooledTempFile, spooled_tempfile_in};

use super::temporary::TemporaryFolder;

/// How much of the output goes into the report.
pub const STDOUT_IN_REPORT: usize = 1 << 20;

/// Everything that a lone execution wrote to stdout. Whoever records the run stores it as a blob.
pub struct WholeOutput(pub SpooledTempFile);

impl WholeOutput {
    /// A large output goes into a file that has no name.
    pub fn empty(temporary: &TemporaryFolder) -> Self {
        Self(spooled_tempfile_in(STDOUT_IN_REPORT, &temporary.path))
    }

    pub fn rewound(&mut self) -> io::Result<&mut SpooledTempFile> {
        self.0.rewind().map(|()| &mut self.0)
    }
}
