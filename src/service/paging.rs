//! Cuts listings into pages. A cursor is the key of a page's last item, in a form that is safe in a URL.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Result, ServiceError};
use crate::api::MAX_PAGE;

/// A request for one page of a listing whose items have keys of the type `K`.
pub struct PageRequest<K> {
    pub size: u32,
    pub after: Option<K>,
}

impl<K: Serialize + DeserializeOwned> PageRequest<K> {
    pub fn new(limit: Option<u32>, after: &Option<String>) -> Result<Self> {
        let size = limit.unwrap_or(MAX_PAGE);
        if !(1..=MAX_PAGE).contains(&size) {
            return Err(ServiceError::ListLimitOutOfRange);
        }
        let after = after.as_deref().map(|text| decode(text).ok_or(ServiceError::InvalidCursor)).transpose()?;
        Ok(Self { size, after })
    }

    /// Returns how many items to read. One more than a page shows whether another page follows.
    pub fn to_read(&self) -> u32 {
        self.size + 1
    }

    /// Keeps one page of the items that follow `after`, and returns the cursor of the next page if there are more.
    pub fn cut<T>(&self, items: &mut Vec<T>, key: impl Fn(&T) -> K) -> Option<String> {
        let has_more = items.len() > self.size as usize;
        items.truncate(self.size as usize);
        items.last().filter(|_| has_more).map(|last| encode(&key(last)))
    }

    /// Does the same as `cut` for a whole listing in any order.
    pub fn select<T>(&self, items: &mut Vec<T>, key: impl Fn(&T) -> K) -> Option<String>
    where
        K: Ord,
    {
        items.retain(|item| self.after.as_ref().is_none_or(|after| key(item) > *after));
        items.sort_by_cached_key(&key);
        self.cut(items, key)
    }
}

pub fn encode(key: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(key).expect("a key has no maps"))
}

pub fn decode<K: DeserializeOwned>(cursor: &str) -> Option<K> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_pages_of_a_listing_hold_each_item_once(all in prop::collection::btree_set(".{0,3}", 0..9), size in 1..5u32) {
            let (mut seen, mut after) = (Vec::new(), None);
            loop {
                let mut items: Vec<_> = all.iter().rev().cloned().collect();
                after = PageRequest::new(Some(size), &after).unwrap().select(&mut items, String::clone);
                prop_assert!(items.len() == size as usize || after.is_none() && (!items.is_empty() || all.is_empty()));
                seen.extend(items);
                if after.is_none() {
                    break;
                }
            }
            prop_assert_eq!(seen, Vec::from_iter(all));
        }
    }
}
