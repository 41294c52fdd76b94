//! The marks that choose the tests for `cgroup` enforcement, which usually takes a virtual machine.
//!
//! Write a mark as `#[apply(also_in_guest!)]`. Each mark adds a test named `NAME::in_guest`, and `scripts/test` runs
//! exactly those tests where the `memory` and `pids` controllers are.

pub use macro_rules_attribute::apply;

/// For a test whose outcome depends on who enforces the limits. It runs under `watchdog`, and again under `cgroup`.
macro_rules! also_in_guest {
    ($(#[$attribute:meta])* fn $name:ident() $body:block) => {
        $(#[$attribute])*
        fn $name() $body

        mod $name {
            #[test]
            #[ignore = "needs the memory and pids controllers: scripts/test runs it"]
            fn in_guest() {
                assert!(crate::support::under_cgroup(), "run this test through scripts/test");
                super::$name();
            }
        }
    };
}
pub(crate) use also_in_guest;

/// For a test that cannot run under `watchdog` at all. It takes the place of `#[test]`.
macro_rules! only_in_guest {
    ($($function:tt)*) => {
        crate::support::guest::also_in_guest! { $($function)* }
    };
}
pub(crate) use only_in_guest;
