//! Tests of the fleet's rules, each with exact times. All times are in milliseconds.

mod fixture;
mod members;
mod scaling;
mod starvation;
