//! Writing for people. Whatever a program, compiler or file name said stays text.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::Style;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

static OUTPUT_LOST: AtomicBool = AtomicBool::new(false);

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

    /// Plain unless this stream is a terminal that wants colour.
    pub fn style(self) -> Style {
        match self {
            Self::Out => Style::new().for_stdout(),
            Self::Err => Style::new().for_stderr(),
        }
    }
}

/// A reader that has seen enough, like `head`, is no failure. A full disk is.
fn write_out(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
        && !OUTPUT_LOST.swap(true, Ordering::Relaxed)
    {
        notice(&format!("cannot write to stdout: {error}"));
    }
}

pub fn output_was_lost() -> bool {
    OUTPUT_LOST.load(Ordering::Relaxed)
}

pub fn notice(text: &str) {
    Stream::Err.print(&format!("judgectl: {}\n", escape_lines(text)));
}

/// Passes on a program's output: byte for byte to a file or pipe, and escaped to a terminal.
pub async fn relay(mut output: impl AsyncBufRead + Unpin) -> io::Result<()> {
    let (terminal, mut piece, mut line_is_open) = (io::stdout().is_terminal(), Vec::new(), false);
    // Pieces end at a line's end where they can, so that no character is cut in two.
    while (&mut output).take(1 << 16).read_to_end(&mut piece).await?
        + (&mut output).take(1 << 16).read_until(b'\n', &mut piece).await?
        > 0
    {
        if terminal {
            write_out(escape_lines(&String::from_utf8_lossy(&piece)).as_bytes())
        } else {
            write_out(&piece)
        }
        line_is_open = !piece.ends_with(b"\n");
        piece.clear();
    }
    if terminal && line_is_open {
        write_out(b"\n");
    }
    Ok(())
}

/// For text that has to stay on one line.
pub fn escape(text: &str) -> String {
    escape_where(text, is_active, |c| c.escape_default().to_string())
}

pub fn escape_lines(text: &str) -> String {
    escape_where(
        &text.replace("\r\n", "\n"),
        |c| is_active(c) && c != '\n' && c != '\t',
        |c| c.escape_default().to_string(),
    )
}

/// JSON escapes ASCII's control characters, but not the others that a terminal obeys.
pub fn escape_in_json(json: &str) -> String {
    escape_where(json, |c| is_active(c) && c != '\n', |c| format!("\\u{:04x}", u32::from(c)))
}

/// Control characters, and invisible ones that reorder or hide text.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn escape_where(text: &str, needs: impl Fn(char) -> bool, spell: impl Fn(char) -> String) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut escaped, c| {
        if needs(c) { escaped.write_str(&spell(c)) } else { escaped.write_char(c) }.expect("a String takes any text");
        escaped
    })
}
