//! A program with an entry point for each thing that the end-to-end suite tries.

#[path = "../../../crates/sdk/tests/sdk/operators.rs"]
mod operators;
#[allow(dead_code, reason = "it has a `main` of its own")]
#[path = "../../../examples/sdk/pagerank.rs"]
mod pagerank;

use std::cell::Cell;
use std::process::ExitCode;
use std::time::Duration;

use launcher_sdk::{Context, Resources, Result, current_task};

fn main() -> ExitCode {
    launcher_sdk::run_one_of(&[
        ("two-jobs", two_jobs),
        ("operators", |context| [2, 5, 11].into_iter().try_for_each(|seed| operators::check(context, seed))),
        ("held-pagerank", held_pagerank),
        ("state", state),
        ("faults", faults),
        ("panics", |context| {
            Ok(context.parallelize([7]).retries(1).map(|n| -> u8 { panic!("no {n}") }).print()?)
        }),
        ("hangs", |context| Ok(context.parallelize([1]).map(|n| (hold(), n).1).print()?)),
        ("large", large),
        ("prints", prints),
        ("local-file", local_file),
        ("differs", differs),
        ("elsewhere", elsewhere),
        ("sized", sized),
        ("idle", |_| Ok(())),
        ("captures", captures),
        ("chooses", chooses),
        ("forgets", forgets),
        ("tables", tables),
        ("items", items),
    ])
}

fn task_manager() -> Option<String> {
    std::env::var("LAUNCHER_TASK_MANAGER").ok()
}

/// Until the test ends it.
fn hold() {
    eprintln!("held on {}", task_manager().unwrap_or_default());
    std::thread::sleep(Duration::from_secs(600));
}

/// The second job depends on the result of the first, and on what only the client knows.
fn two_jobs(context: &Context) -> Result {
    let unit = context.on_client(|| Ok(std::fs::read_to_string("unit.txt")?))?;
    let numbers = context.parallelize(1..=4);
    let sum: i32 = numbers.collect()?.iter().sum();
    println!("the sum is {sum}");
    let (unit, sum) = (context.broadcast(unit)?, context.broadcast(sum)?);
    numbers.map(move |n| format!("{} {unit}", n * 100 / *sum)).write("out");
    context.execute()?;
    Ok(())
}

/// The second job fans out over what the first has found. The item 7 fails unless `$MENDED` is set.
fn items(context: &Context) -> Result {
    let count = context.parallelize(1..=10).count()?;
    let seen = context.counter("seen");
    let counter = seen.clone();
    let squares =
        context.parallelize(1..=count).fan_out(4).named("square").tolerate(1).concurrency(2).map(move |n| {
            eprintln!("squaring {n}");
            counter.add(1);
            if n == 7 && std::env::var_os("MENDED").is_none() {
                launcher_sdk::fail_permanently("unlucky");
            }
            n * n
        });
    println!("{:?} of {}", squares.collect()?, seen.value()?);
    for skipped in context.skipped() {
        println!("{} {}", skipped.item.unwrap_or_default(), skipped.cause);
    }
    Ok(())
}

fn held_pagerank(context: &Context) -> Result {
    let links = pagerank::read_links(context)?;
    let mut ranks = links.map_values(|_| 1.0);
    for round in 0..pagerank::ROUNDS {
        let round = context.broadcast(round)?;
        ranks = pagerank::next_round(&links, &ranks).map_partitions(move |records| {
            if *round == 5 && current_task().is_some_and(|task| (task.index, task.attempt) == (3, 0)) {
                hold();
            }
            records
        });
    }
    pagerank::print(&ranks)
}

/// Prints how many tasks came first in their process.
fn state(context: &Context) -> Result {
    let is_loaded = context.per_worker(|| Cell::new(false));
    let loads = context.parallelize(0..40).parallelism(40).filter(move |_| !is_loaded.replace(true));
    println!("{}", loads.count()?);
    Ok(())
}

/// Task 1 fails in another way at each attempt, after it has counted.
fn faults(context: &Context) -> Result {
    let counter = context.counter("records");
    let adder = counter.clone();
    let numbers =
        context.parallelize(0..4).parallelism(2).retries(4).timeout(Duration::from_secs(8)).map(move |n| {
            adder.add(1);
            match current_task().map(|task| (n, task.attempt)) {
                Some((3, 0)) => panic!("a bad record"),
                Some((3, 1)) => std::process::abort(),
                Some((3, 2)) => std::process::exit(0),
                Some((3, 3)) => hold(),
                _ => {}
            }
            n
        });
    println!("{:?} {}", numbers.collect()?, counter.value()?);
    Ok(())
}

/// More than a job's record, a pipe or the combiner holds, with a task that leaves its input unread.
fn large(context: &Context) -> Result {
    let texts =
        context.parallelize(0..3_000).map(|n| (n % 2_000, "x".repeat(1_000))).reduce_by_key(|a, b| a + &b);
    let all = texts.union(&texts.map_partitions(|records| records.take(1).filter(|_| false))).collect()?;
    println!("{} {}", all.len(), all.iter().map(|(_, text)| text.len()).sum::<usize>());
    Ok(())
}

fn prints(context: &Context) -> Result {
    println!("from main");
    context.parallelize(std::env::args().skip(1)).print()?;
    Ok(())
}

fn sized(context: &Context) -> Result {
    context.set_name("chosen");
    let resources = Resources { memory: Some("80 MiB".to_owned()), ..Resources::default() };
    let buffer =
        context.parallelize([0]).resources(resources).flat_map(|_| current_task().map(|task| task.memory));
    Ok(buffer.print()?)
}

fn local_file(context: &Context) -> Result {
    let text = context.broadcast(std::fs::read_to_string("data/note.txt")?)?;
    Ok(context.parallelize([0]).retries(0).map(move |_| text.to_string()).print()?)
}

/// Only the client has the file, and workers take the default.
fn captures(context: &Context) -> Result {
    let rate: i32 = std::fs::read_to_string("rate.txt").map_or(Ok(1), |text| text.trim().parse())?;
    let numbers = context.parallelize([1, 2, 3]);
    let products = if std::env::args().any(|argument| argument == "broadcast") {
        let rate = context.broadcast(rate)?;
        numbers.map(move |n| n * *rate)
    } else {
        numbers.map(move |n| n * rate)
    };
    println!("{:?}", products.collect()?);
    Ok(())
}

/// A worker takes another handle, or another closure, at the very same place.
fn chooses(context: &Context) -> Result {
    fn print_mapped(context: &Context, step: impl Fn(i32) -> i32 + Clone + 'static) -> Result {
        Ok(context.parallelize([1]).map(step).print()?)
    }
    let (is_worker, rates) = (task_manager().is_some(), [context.broadcast(100)?, context.broadcast(1)?]);
    if std::env::args().any(|argument| argument == "handle") {
        let rate = rates[usize::from(is_worker)].clone();
        print_mapped(context, move |n| n * *rate)
    } else if is_worker {
        print_mapped(context, |n| n)
    } else {
        print_mapped(context, |n| n * 100)
    }
}

fn differs(context: &Context) -> Result {
    let numbers = context.parallelize([1]);
    Ok(if task_manager().is_some() { numbers.filter(|_| true) } else { numbers }.print()?)
}

fn elsewhere(context: &Context) -> Result {
    context.parallelize([1]).write(if task_manager().is_some() { "b" } else { "a" });
    context.execute()?;
    Ok(())
}

fn forgets(context: &Context) -> Result {
    context.parallelize([1]).write("out");
    Ok(())
}

fn tables(context: &Context) -> Result {
    context.read_rows("in/{a,absent}.csv").write_partitions("table", |rows, folder| {
        let input = current_task().and_then(|task| task.input_file).ok_or("it has no file")?;
        for row in rows {
            let (day, note) = row.split_once(';').ok_or("a row has one field")?;
            let partition = folder.join(format!("day={day}"));
            std::fs::create_dir(&partition)?;
            std::fs::write(partition.join(input.rsplit('/').next().unwrap_or_default()), note)?;
        }
        Ok(())
    });
    let files = context.read_files("in/image").union(&context.read_files("absent/*").optional());
    files.write_files("copies", |files, folder| {
        for (path, bytes) in files {
            std::fs::write(folder.join(path.rsplit('/').next().unwrap_or_default()), bytes)?;
        }
        Ok(())
    });
    context.execute()?;
    Ok(())
}
