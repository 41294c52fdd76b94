//! The journal's `MESSAGE_ID`s. They never change, and systemd/judged.catalog explains each.

pub const READY: &str = "28f55720ab824c089a5f7a45cb171ffa";
pub const LISTENING: &str = "9e5d7b31a64c4f02b8d3c17e60f4a958";
pub const CANNOT_START: &str = "2eb9265acfc44e1e8aa2e5fef76e1b6d";
pub const WEAKER: &str = "630b088c35e249658eace2106f5bb46f";
pub const STOPPING: &str = "b2848a195e3f4cfebc78c1f1da274fb1";
pub const RESUMED: &str = "1df3401eb232433597e295efc88782cc";
pub const RELOADED: &str = "2915af1220d4488cbbcaee9ae87a0ffa";
pub const RELOAD_FAILED: &str = "b30ea6c04b6d4d0985565f640ce99d56";
pub const JUDGED: &str = "875ffaf47f55483d8906ba9524ec1b59";
pub const KILLED: &str = "bdeaf4a029b841688fd2960b8184f24c";
pub const RETRIED: &str = "225befc5b83747b68eb021370cd76e0c";
pub const QUEUE_FULL: &str = "0f264742f5f94b3e8876dd5c10810ef1";
pub const DENIED: &str = "d3a1d3fd20c942f086ca8cdc24b77ecf";
pub const STORE_FAILED: &str = "c076a4e95c0c47bb8f153e38cb60535f";
pub const COLLECTED: &str = "2f35b9bd02854413bce8e046ec04f9ef";
pub const ERASED: &str = "7be1c5d0493a4e6f8a27d95b3c04f618";
pub const REJUDGE_ENDED: &str = "48f0a6c3d17b4925be83e2a95d6c70f1";
#[cfg(feature = "fleet")]
pub const BROKER_REACHED: &str = "6b1c0f5e8a7d4c39b2e4d1a09f37c852";
#[cfg(feature = "fleet")]
pub const BROKER_LOST: &str = "e49a72d03c6b4f18a5d7b8c1f0246e93";
#[cfg(feature = "fleet")]
pub const JOB_FAILED: &str = "17d8c4b6f92e4a05b3c9e60a7d51f284";
#[cfg(feature = "fleet")]
pub const DAMAGED_BLOB: &str = "a0f3e9275bd84c61984c2f7e6b1d03a5";
#[cfg(feature = "fleet")]
pub const HOST_SILENT: &str = "5c2d9e81b7a04f36a9e3d04c68f1b72d";
pub const FILE_LOST: &str = "c81f4a07d3e25b69a4d0f7e3915b6c28";

#[cfg(test)]
mod tests {
    #[test]
    fn the_catalog_has_each_id_and_no_other() {
        let ids =
            include_str!("messages.rs").lines().filter_map(|line| line.strip_prefix("pub const ")?.split('"').nth(1));
        let entries = include_str!("../systemd/judged.catalog").lines().filter_map(|line| line.strip_prefix("-- "));
        let (ids, entries): (Vec<_>, Vec<_>) = (ids.collect(), entries.collect());
        assert_eq!((ids[0], &ids), (super::READY, &entries));
    }
}
