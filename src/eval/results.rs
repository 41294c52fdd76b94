//! Writes the file of results, and loads the results that an earlier job left in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::options::EvalOptions;
use super::result::{SampleResult, json};
use super::samples::Sample;
use super::spool::EvalSpool;
use crate::api::{Code, Fault};
use crate::import::Records;
use crate::model::Verdict;

pub struct ResultsFile {
    path: PathBuf,
    file: BufWriter<File>,
    /// The file that keeps the lines of earlier jobs until this job has finished. This is `None` if the results go to a
    /// pipe or a device.
    earlier: Option<PathBuf>,
}

impl ResultsFile {
    /// Opens the file, and loads the results of earlier jobs into the spool.
    pub fn open(options: &EvalOptions, spool: &EvalSpool) -> Result<Self, Fault> {
        let path = &options.out;
        let refuse = |why: &str| Err(Code::BadInput.fault(format!("{} {why}: choose another --out", path.display())));
        let identity =
            |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|it| (it.dev(), it.ino()));
        if identity(path)
            .is_some_and(|own| [&options.tasks, &options.samples].map(|it| identity(it)).contains(&Some(own)))
        {
            return refuse("is an input of this job");
        }
        if path == "-" || path.extension().is_some_and(|extension| extension == "gz") {
            return refuse("cannot be written, since results go to a file of plain JSONL");
        }
        let failed = |error| unwritable(path, error);
        let mut file = File::options().append(true).create(true).open(path).map_err(failed)?;
        if identity(path).is_none() {
            return Ok(Self { path: path.clone(), file: BufWriter::new(file), earlier: None });
        }
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return refuse("is being written by another job");
        }
        let earlier = path.with_added_extension("earlier");
        if earlier.exists() && !load_earlier_results(&earlier, spool)? {
            return refuse(&format!("has {} beside it, which holds something other than results", earlier.display()));
        }
        if !load_earlier_results(path, spool)? {
            return refuse("holds something other than results, and is left as it is");
        }
        let mut set_aside = || {
            if file.metadata()?.len() > 0 {
                let mut aside = File::options().append(true).create(true).open(&earlier)?;
                io::copy(&mut File::open(path)?, &mut aside).and(aside.write_all(b"\n")).and(aside.sync_all())?;
            }
            file.set_len(0).and(file.rewind())
        };
        set_aside().map_err(failed)?;
        Ok(Self { path: path.clone(), file: BufWriter::new(file), earlier: Some(earlier) })
    }

    pub fn write(&mut self, sample: &Sample, result: &SampleResult) -> Result<(), Fault> {
        writeln!(self.file, "{{{}{}", sample.fields, &json(result)[1..]).map_err(|error| unwritable(&self.path, error))
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        self.file.flush().map_err(|error| unwritable(&self.path, error))
    }

    pub fn finish(self) -> Result<(), Fault> {
        let Some(earlier) = self.earlier.as_ref().filter(|earlier| earlier.exists()) else { return Ok(()) };
        self.file
            .get_ref()
            .sync_all()
            .and_then(|()| fs::remove_file(earlier))
            .map_err(|error| unwritable(earlier, error))
    }
}

/// Loads a file's results into the spool. Returns whether the file contains only results, and so may be replaced. A
/// damaged line is tolerated, because a job that was killed can leave an incomplete line.
fn load_earlier_results(path: &Path, spool: &EvalSpool) -> Result<bool, Fault> {
    let (mut results, mut damaged) = (0, 0);
    for (_, record) in Records::open(path).map_err(|error| unwritable(path, error))? {
        match record.as_ref().map(SampleResult::in_line) {
            Ok(None) => return Ok(false),
            Ok(Some(result)) if result.verdict == Verdict::JudgeError => results += 1,
            Ok(Some(result)) => spool.add_earlier(&result).map(|()| results += 1)?,
            Err(_) => damaged += 1,
        }
    }
    let starts_a_line = || fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"{\""));
    Ok(results > 0 || damaged == 0 || (damaged == 1 && starts_a_line()))
}

fn unwritable(path: &Path, error: io::Error) -> Fault {
    let code = if error.kind() == io::ErrorKind::StorageFull { Code::DiskFull } else { Code::BadInput };
    code.fault(format!("cannot write {}: {error}", path.display()))
}
