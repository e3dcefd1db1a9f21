//! Write a job as a Rust program, and run it with `launcher run PROGRAM` on any target.
//!
//! ```
//! use launcher_sdk::{Context, Result};
//!
//! fn count_words(context: &Context) -> Result {
//!     let counts = context
//!         .parallelize(["to be", "or not to be"].map(String::from))
//!         .flat_map(|line| line.split(' ').map(|word| (word.to_owned(), 1)).collect::<Vec<_>>())
//!         .reduce_by_key(|a, b| a + b)
//!         .sort_by_key(|(word, _)| word.clone());
//!     assert_eq!(counts.collect()?[0], ("be".to_owned(), 2));
//!     Ok(())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     launcher_sdk::run(count_words)
//! }
//! ```
//!
//! Closures cannot be sent, so each worker **runs `main` again**, with the same arguments, up to the action whose
//! tasks it is to run. Earlier actions give it the results that they gave the client. Put all else that only the
//! client can do, or that must happen once, in [`Context::on_client`].
//!
//! So that no task computes with a value of its worker's own, **a closure may capture only [`Shared`] values and
//! [`Counter`]s**. The next action fails if one captures anything else.
//!
//! ```
//! # let context = launcher_sdk::Context::local();
//! let rate = context.broadcast(100)?;
//! assert_eq!(context.parallelize([1, 2]).map(move |n| n * *rate).collect()?, [100, 200]);
//! # Ok::<(), launcher_sdk::Error>(())
//! ```
#![warn(missing_docs)]

mod codec;
mod combiner;
mod context;
mod counter;
mod dataset;
mod engine;
mod entry;
mod error;
mod graph;
mod shared;
mod sort_key;
mod task;

pub use codec::Data;
pub use combiner::Pairs;
pub use context::Context;
pub use counter::Counter;
pub use dataset::{Dataset, Records, Resources};
pub use entry::{EntryPoint, run, run_one_of};
pub use error::{Error, Result};
pub use graph::Format;
pub use launcher_protocol::{Skipped, Task};
pub use shared::Shared;
pub use sort_key::SortKey;
pub use task::{current_task, fail_permanently};
