//! What every target must do alike.

mod data;
mod failures;
mod lifecycle;
mod recovery;
