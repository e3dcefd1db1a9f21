//! Counts as many numbers as its argument says, each in a task of its own.

use std::process::ExitCode;

fn main() -> ExitCode {
    launcher_sdk::run(|context| {
        let tasks: u32 = std::env::args().nth(1).ok_or("say how many tasks")?.parse()?;
        println!("{}", context.parallelize(0..tasks).parallelism(tasks).count()?);
        Ok(())
    })
}
