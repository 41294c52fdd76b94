//! A coordinator and its workers, on a real broker. Built only with the feature `fleet`.

mod broker;
mod cluster;
mod environments;
mod failures;
mod runs;
