//! What every target must do alike.

mod brief;
mod data;
mod exchanges;
mod failures;
mod formats;
mod lifecycle;
mod observing;
mod programs;
mod recovery;
