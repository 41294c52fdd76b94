//! Turns the bytes of users' files into text. Every decision about an encoding is made here.

use std::borrow::Cow;
use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The byte order mark in UTF-8. Editors on Windows put it at the start of a file.
pub const BOM: &[u8] = "\u{feff}".as_bytes();
/// The detector is slow, so it reads only this much from the first byte that is not ASCII.
const SAMPLE: usize = 64 << 10;

/// Decodes a file or a file name that does not state its encoding. A byte order mark is obeyed and removed.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    // A word or two is too little to tell GBK from other two-byte encodings, so the detector gets a hint that favours
    // GBK. GBK's bytes come in pairs, but so do those of two accented letters inside a word.
    let is_paired = sample.split(u8::is_ascii).all(|run| run.len() % 2 == 0);
    let is_inside_word = sample.windows(4).any(|it| matches!(it, [b'a'..=b'z', 0x80..=0xff, 0x80..=0xff, b'a'..=b'z']));
    let country = (is_paired && !is_inside_word).then_some(&b"cn"[..]);
    detector.guess(country, Utf8Detection::Allow).decode(bytes).0
}

/// Decodes a stream into UTF-8 as its byte order mark says, and removes the mark. Without one, the bytes are unchanged.
pub fn decode_stream(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// For content that must otherwise keep its bytes, such as a source.
pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, WINDOWS_1252};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn short_texts_in_gbk_and_in_latin_1_are_read_as_they_were_written() {
        let chinese =
            ["题库/a.in", "数据/1.in", "标程.cpp", "题", "name: 你好", "name: A+B问题", "# 时间限制\ntime: 1s"];
        let western = [
            "name: Müller\n",
            "café",
            "author: José García\n",
            "name: Räksmörgås\n",
            "año.in",
            "Größe",
            "Conceição",
            "© 2014",
        ];
        for (encoding, texts) in [(GBK, &chinese[..]), (WINDOWS_1252, &western)] {
            for text in texts {
                assert_eq!(decode(&encoding.encode(text).0), *text);
            }
        }
    }

    #[test]
    fn a_sample_that_ends_inside_a_character_is_still_utf_8() {
        let text = "a".repeat(SAMPLE) + &"题".repeat(SAMPLE);
        assert!(decode(text.as_bytes()) == text);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn unicode_is_read_back_from_utf_8_and_from_utf_16(text in "[^\u{feff}]{0,12}") {
            let marked = format!("\u{feff}{text}");
            let utf_16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
            for bytes in [text.clone().into(), marked.clone().into(), utf_16(u16::to_le_bytes), utf_16(u16::to_be_bytes)] {
                prop_assert_eq!(&decode(&bytes), &text);
            }
        }
    }
}
