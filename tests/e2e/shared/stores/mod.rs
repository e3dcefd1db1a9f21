//! What every target must do alike with an object store.

mod commit;
mod examples;
mod gate;
mod history;
pub mod index;
mod reading;
pub mod server;
mod tables;
