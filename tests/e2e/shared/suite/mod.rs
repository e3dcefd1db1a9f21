//! What every target must do alike.

mod brief;
mod data;
mod exchanges;
mod failures;
mod formats;
mod items;
mod lifecycle;
mod observing;
mod printed;
mod programs;
mod recovery;
mod results;
mod tables;
