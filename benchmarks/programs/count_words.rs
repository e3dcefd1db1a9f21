//! Counts the words of its first argument, and writes them to its second.

use std::process::ExitCode;

fn main() -> ExitCode {
    launcher_sdk::run(|context| {
        let argument = |index| std::env::args().nth(index).ok_or("give the input and the output");
        context
            .read_lines(argument(1)?)
            .flat_reduce_by_key(
                |line, pairs| line.split_ascii_whitespace().for_each(|word| pairs.add(word, 1)),
                |a: u64, b| a + b,
            )
            .map(|(word, count)| format!("{word}\t{count}"))
            .write(argument(2)?);
        context.execute()?;
        Ok(())
    })
}
