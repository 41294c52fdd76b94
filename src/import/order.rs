//! The natural order of names, in which cases and the problems of a bank are sorted.

/// Returns a sort key that orders runs of digits by their value, so that 2 comes before 10. The order is part of the
/// oracle's digest. So it is implemented here, where a new version of a library cannot change it.
pub fn natural_key(name: &str) -> Vec<(u8, usize, Vec<u8>)> {
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    pieces
        .map(|piece| match piece[0] {
            b'0'..=b'9' => {
                let digits: Vec<u8> = piece.iter().copied().skip_while(|&digit| digit == b'0').collect();
                (b'0', digits.len(), digits)
            }
            byte => (byte, 0, Vec::new()),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::natural_key;

    #[test]
    fn names_sort_as_people_count() {
        let sorted = ["1", "1-2", "1-10", "02", "10", "a", "a9", "a10", "a10b", "sample/2", "secret/1"];
        let mut names = sorted;
        names.reverse();
        names.sort_by_key(|name| natural_key(name));
        assert_eq!(names, sorted);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn numbers_sort_by_value_however_they_are_padded(a: u128, b in 0..200u128, width in 0..5usize, prefix in "[a-z/ 题]{0,3}") {
            for a in [a, a % 200] {
                prop_assert_eq!(natural_key(&format!("{prefix}{a}x")).cmp(&natural_key(&format!("{prefix}{b:0width$}x"))), a.cmp(&b));
            }
        }
    }
}
