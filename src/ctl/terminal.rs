//! Writes to the terminal. Text from a program, a compiler or a file name is escaped, so that it cannot control the
//! terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::Style;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::escape::escape_lines;

static OUTPUT_LOST: AtomicBool = AtomicBool::new(false);
static OUTPUT_CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn print(self, text: &str) {
        match self {
            Self::Out => write_out(text.as_bytes()),
            Self::Err => drop(io::stderr().write_all(text.as_bytes())),
        }
    }

    /// Returns a style that has no effect unless this stream is a terminal with colours enabled.
    pub fn style(self) -> Style {
        match self {
            Self::Out => Style::new().for_stdout(),
            Self::Err => Style::new().for_stderr(),
        }
    }
}

/// Writes to stdout. A closed pipe is not an error, because a reader such as `head` may stop early. Other failures,
/// such as a full disk, are errors.
fn write_out(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) else { return };
    OUTPUT_CLOSED.store(true, Ordering::Relaxed);
    if error.kind() != io::ErrorKind::BrokenPipe && !OUTPUT_LOST.swap(true, Ordering::Relaxed) {
        notice(&format!("cannot write to stdout: {error}"));
    }
}

/// Returns whether a write to stdout has failed, for any reason.
pub fn output_is_closed() -> bool {
    OUTPUT_CLOSED.load(Ordering::Relaxed)
}

pub fn output_was_lost() -> bool {
    OUTPUT_LOST.load(Ordering::Relaxed)
}

pub fn notice(text: &str) {
    Stream::Err.print(&format!("judgectl: {}\n", escape_lines(text)));
}

/// Copies a program's output to stdout. It is copied byte for byte to a file or a pipe, but escaped for a terminal.
pub async fn relay(mut output: impl AsyncBufRead + Unpin) -> io::Result<()> {
    let (terminal, mut chunk, mut line_is_open) = (io::stdout().is_terminal(), Vec::new(), false);
    // Each chunk ends at the end of a line if possible, so that no character is cut in two.
    while (&mut output).take(1 << 16).read_to_end(&mut chunk).await?
        + (&mut output).take(1 << 16).read_until(b'\n', &mut chunk).await?
        > 0
    {
        if terminal {
            write_out(escape_lines(&String::from_utf8_lossy(&chunk)).as_bytes())
        } else {
            write_out(&chunk)
        }
        line_is_open = !chunk.ends_with(b"\n");
        chunk.clear();
    }
    if terminal && line_is_open {
        write_out(b"\n");
    }
    Ok(())
}
