//! What every target must do alike.

mod data;
mod exchanges;
mod failures;
mod formats;
mod lifecycle;
mod programs;
mod recovery;
