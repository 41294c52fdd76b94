//! Reads the rows of a Parquet file as JSON objects.

use std::fs::File;
use std::io;

use parquet::file::reader::SerializedFileReader;
use parquet::record::reader::RowIter;

pub const MAGIC: &[u8] = b"PAR1";

pub fn rows(file: File) -> io::Result<impl Iterator<Item = Result<String, String>>> {
    let reader = SerializedFileReader::new(file).map_err(io::Error::other)?;
    // A row can have many megabytes of tests.
    let rows = RowIter::from_file_into(Box::new(reader)).with_batch_size(8);
    Ok(rows.map(|row| row.map(|row| row.to_json_value().to_string()).map_err(|error| error.to_string())))
}
