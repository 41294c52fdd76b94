//! Extracts the string from a Python pickle that contains only one string. Real unpickling could run code from the
//! pickle.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::bufread::ZlibDecoder;

use crate::api::MAX_BLOB;

/// Extracts the string from a pickle that was compressed with zlib and then encoded in base64.
pub fn packed_string(text: &str) -> Result<String, String> {
    let packed = STANDARD.decode(text.split_whitespace().collect::<String>());
    let (packed, mut pickle) = (packed.map_err(|_| "it is neither a JSON array nor base64")?, Vec::new());
    let mut unpacked = ZlibDecoder::new(&packed[..]).take(MAX_BLOB.0);
    unpacked.read_to_end(&mut pickle).map_err(|error| format!("its base64 holds no zlib stream: {error}"))?;
    if unpacked.limit() == 0 {
        return Err(format!("it unpacks to more than {MAX_BLOB}"));
    }
    only_string(&pickle)
        .map(str::to_owned)
        .ok_or_else(|| "its pickle is not just one string, and none is ever run".into())
}

/// The opcodes are those of protocols 1 to 5, as Python's `pickletools` lists them.
fn only_string(mut pickle: &[u8]) -> Option<&str> {
    let mut string = None;
    loop {
        let (width, is_string) = match *pickle.split_off_first()? {
            // STOP
            b'.' => return string.filter(|_| pickle.is_empty()),
            // MEMOIZE; PROTO and BINPUT; LONG_BINPUT; FRAME
            0x94 => (0, false),
            0x80 | b'q' => (1, false),
            b'r' => (4, false),
            0x95 => (8, false),
            // SHORT_BINUNICODE, BINUNICODE and BINUNICODE8
            0x8c => (1, true),
            b'X' => (4, true),
            0x8d => (8, true),
            _ => return None,
        };
        let number = pickle.split_off(..width)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte));
        if is_string && string.replace(str::from_utf8(pickle.split_off(..number)?).ok()?).is_some() {
            return None;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::only_string;

    #[test]
    fn only_a_lone_string_is_taken() {
        for (pickle, string) in [
            (&b"\x80\x04\x95\x06\0\0\0\0\0\0\0\x8c\x02[]\x94."[..], Some("[]")),
            (b"\x80\x02X\x02\0\0\0[]q\0.", Some("[]")),
            (b"\x80\x04\x8c\x02os\x8c\x06system\x93\x8c\x02[]\x85R.", None),
            (b"\x8c\x01a\x8c\x01b.", None),
            (b"\x8d\xff\xff\xff\xff\xff\xff\xff\xff.", None),
            (b"\x8c\x01a..", None),
        ] {
            assert_eq!(only_string(pickle), string);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_part_of_a_pickle_is_taken_for_the_whole(text in ".{0,40}", cut in 1..9usize) {
            let pickle = [&[0x80, 4, 0x8c, text.len().try_into()?], text.as_bytes(), b"\x94."].concat();
            prop_assert_eq!((only_string(&pickle), only_string(&pickle[..pickle.len().saturating_sub(cut)])), (Some(&*text), None));
        }
    }
}
