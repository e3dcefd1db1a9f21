//! Counts the words of its first argument, and writes them to its second.

use std::process::ExitCode;

pub fn main() -> ExitCode {
    launcher_sdk::run(|context| {
        let argument = |index| std::env::args().nth(index).ok_or("give the input and the output");
        context
            .read_lines(argument(1)?)
            .parallelism(2)
            .flat_map(|line| {
                line.split_ascii_whitespace().map(|word| (word.to_owned(), 1_u64)).collect::<Vec<_>>()
            })
            .reduce_by_key(|a, b| a + b)
            .map(|(word, count)| format!("{word}\t{count}"))
            .write(argument(2)?);
        context.execute()?;
        Ok(())
    })
}
