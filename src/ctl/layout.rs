//! Tables, lists and other building blocks of human-readable output. Each of them escapes the text that it is given.

use console::{Alignment, StyledObject, measure_text_width, pad_str};

use super::terminal::Stream;
use crate::api::{ShownFile, ShownFiles};
use crate::describe::count;
use crate::escape::{escape, escape_lines};
use crate::model::{Binding, State, Verdict};

/// A table whose columns are as wide as their widest cells. Each row can have lines of detail below it.
pub struct Table {
    rows: Vec<(Vec<String>, String)>,
}

/// Text that is safe to print.
pub struct Cell(String);

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(escape(text.as_ref()))
    }
}

impl Cell {
    /// This does not escape the text, so use it only for words that the judge itself produced.
    pub fn styled(word: StyledObject<impl std::fmt::Display>) -> Self {
        Self(word.to_string())
    }

    pub fn state(state: State) -> Self {
        let style = if state == State::Valid { Stream::Out.style().green() } else { Stream::Out.style().red().bold() };
        Self::styled(style.apply_to(state))
    }

    pub fn verdict(it: Verdict) -> Self {
        Self(verdict(it, Stream::Out))
    }
}

impl Table {
    /// Starts a table. `headings` has one word for each column, separated by spaces.
    pub fn new(headings: &str) -> Self {
        let headings = headings.split(' ').map(|word| Stream::Out.style().dim().apply_to(word).to_string());
        Self { rows: vec![(headings.collect(), String::new())] }
    }

    pub fn row<const N: usize>(&mut self, cells: [Cell; N], below: &[String]) {
        self.rows.push((cells.map(|cell| cell.0).into(), below.iter().map(|text| indent(text, "    ")).collect()));
    }

    /// Renders the table, or the text `empty` if the table has no rows.
    pub fn or(self, empty: &str) -> String {
        if self.rows.len() == 1 {
            return format!("{empty}\n");
        }
        let width = |column: usize| self.rows.iter().map(|(cells, _)| measure_text_width(&cells[column])).max();
        let widths: Vec<_> = (0..self.rows[0].0.len()).filter_map(width).collect();
        let line = |(cells, below): &(Vec<String>, String)| {
            let cells = cells.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None));
            format!("{}\n{below}", cells.collect::<Vec<_>>().join("  ").trim_end())
        };
        self.rows.iter().map(line).collect()
    }
}

pub fn line(text: &str) -> String {
    escape(text) + "\n"
}

/// Says how to get the next page, if there is one.
pub fn more(next: &Option<String>) -> String {
    next.iter().map(|cursor| line(&format!("there are more: add --after {cursor}"))).collect()
}

pub fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".to_owned(), ToString::to_string)
}

/// Formats the contents of files, or their diffs, each under its name.
pub fn files(ShownFiles { files, omitted_files }: &ShownFiles) -> String {
    let file = |ShownFile { name, change, text, truncated }: &ShownFile| {
        let part = if *truncated { ", shown in part" } else { "" };
        line(&format!("{name} ({change}{part})")) + &indent(text, "    | ")
    };
    let rest = format!("and {} more: `judgectl problem export` writes them all", count(*omitted_files, "file"));
    files.iter().map(file).chain((*omitted_files > 0).then(|| line(&rest))).collect()
}

pub fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("    {}", line(item))).collect()
}

pub fn indent(text: &str, prefix: &str) -> String {
    escape_lines(text).lines().map(|line| format!("{prefix}{line}\n")).collect()
}

pub fn fact(label: &str, value: &str, stream: Stream) -> String {
    format!("{}\n", stream.style().dim().apply_to(format!("{label:12} {}", escape(value))))
}

pub fn binding(binding: &Binding, stream: Stream) -> String {
    let oracle = binding.oracle.map(|digest| fact("oracle", &digest.to_string(), stream));
    fact("candidate", &binding.candidate.to_string(), stream)
        + &oracle.unwrap_or_default()
        + &fact("environment", &binding.environment.to_string(), stream)
}

pub fn verdict(verdict: Verdict, stream: Stream) -> String {
    let style = match verdict {
        Verdict::Accepted => stream.style().green(),
        Verdict::JudgeError => stream.style().magenta(),
        Verdict::TimeLimit | Verdict::MemoryLimit | Verdict::OutputLimit => stream.style().yellow(),
        Verdict::WrongAnswer | Verdict::RuntimeError | Verdict::CompileError => stream.style().red(),
    };
    format!("{:3}", style.bold().apply_to(verdict))
}
