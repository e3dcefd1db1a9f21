//! Counts words, and prints them with the most frequent first, or writes them to `--output`.
//!
//!     cargo build --release --package launcher-sdk --examples
//!     launcher run target/release/examples/wordcount --input examples/wordcount/books

mod flags;

use std::cmp::Reverse;
use std::process::ExitCode;

use launcher_sdk::{Context, Result};

fn main() -> ExitCode {
    launcher_sdk::run(count_words)
}

fn count_words(context: &Context) -> Result {
    let lines = context
        .read_lines(flags::required("--input")?)
        .flat_map(|line| words(&line))
        .map(|word| (word, 1_u64))
        .reduce_by_key(|a, b| a + b)
        .sort_by_key(|(word, count)| (Reverse(*count), word.clone()))
        .map(|(word, count)| format!("{word}\t{count}"));
    match flags::flag("--output") {
        Some(folder) => {
            lines.write(folder);
            context.execute()?;
        }
        None => lines.print()?,
    }
    Ok(())
}

fn words(line: &str) -> Vec<String> {
    line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}
