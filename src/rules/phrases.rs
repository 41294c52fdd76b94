//! Finds what a language's runtime says on stderr (docs/languages.md).

use regex::bytes::{Regex, RegexBuilder};

/// A phrase between slashes is a regular expression. Any other phrase is matched literally.
enum Phrase {
    Plain(String),
    Pattern(Regex),
}

/// Looks through pieces of text until it has found one of its phrases.
pub struct PhraseSearch {
    phrases: Vec<(String, Phrase)>,
    found: Option<String>,
}

impl Phrase {
    fn parse(text: &str) -> Result<Self, String> {
        match text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            _ if text.is_empty() || text == "//" => Err("a phrase is empty".into()),
            Some(pattern) => {
                RegexBuilder::new(pattern).unicode(false).build().map(Self::Pattern).map_err(|error| error.to_string())
            }
            None => Ok(Self::Plain(text.to_owned())),
        }
    }

    fn is_in(&self, text: &[u8]) -> bool {
        match self {
            Self::Plain(phrase) => memchr::memmem::find(text, phrase.as_bytes()).is_some(),
            Self::Pattern(pattern) => pattern.is_match(text),
        }
    }
}

pub fn check(phrases: &[String]) -> Result<(), String> {
    phrases.iter().try_for_each(|phrase| Phrase::parse(phrase).map(drop))
}

impl PhraseSearch {
    /// The phrases must have passed `check`.
    pub fn new(phrases: &[String]) -> Self {
        let parsed = phrases.iter().filter_map(|text| Some((text.clone(), Phrase::parse(text).ok()?)));
        Self { phrases: parsed.collect(), found: None }
    }

    pub fn look_in(&mut self, text: &[u8]) {
        if self.found.is_none() {
            self.found = self.phrases.iter().find(|(_, phrase)| phrase.is_in(text)).map(|(text, _)| text.clone());
        }
    }

    /// Returns the phrase as it is written in the config, because the program's own text must not reach the journal.
    pub fn found(self) -> Option<String> {
        self.found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_phrase_between_slashes_is_a_pattern() {
        for (phrase, text, is_found) in [
            ("a.c", "a.c", true),
            ("a.c", "abc", false),
            ("/a.c", "/abc", false),
            (r"/length: \d{3}/", "the length: 100", true),
            (r"/length: \d{3}/", "the length: -100", false),
        ] {
            let mut search = PhraseSearch::new(&[phrase.to_owned()]);
            search.look_in(text.as_bytes());
            search.look_in(b"\xff later");
            assert_eq!(search.found(), is_found.then(|| phrase.to_owned()), "{phrase} in {text}");
        }
        assert!(["", "//", "/(/"].iter().all(|phrase| check(&[phrase.to_string()]).is_err()));
    }
}
