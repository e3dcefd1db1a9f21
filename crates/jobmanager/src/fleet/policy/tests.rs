//! Tests of the fleet's rules, each with exact times.
