//! The object store tests on the `local` target. `tests/run-stores` runs them.
// The support is for all suites, and this one uses a part of it.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "local/credentials.rs"]
mod credentials;
#[path = "local/place.rs"]
mod place;
#[path = "support/same_machine.rs"]
mod same_machine;
#[path = "stores/mod.rs"]
mod stores;
mod support;
