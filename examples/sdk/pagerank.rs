//! Ten rounds of PageRank, as one job, over lines of `FROM TO`. A page without links passes its rank to none.
//!
//!     launcher run -p 4 target/release/examples/pagerank --input examples/sdk/samples/links.txt

mod flags;

use std::cmp::Reverse;
use std::process::ExitCode;

use launcher_sdk::{Context, Dataset, Result};

pub const ROUNDS: usize = 10;
const DAMPING: f64 = 0.85;

pub type Links = Dataset<(String, Vec<String>)>;
pub type Ranks = Dataset<(String, f64)>;

fn main() -> ExitCode {
    launcher_sdk::run(|context| {
        let links = read_links(context)?;
        let mut ranks = links.map_values(|_| 1.0);
        for _ in 0..ROUNDS {
            ranks = next_round(&links, &ranks);
        }
        print(&ranks)
    })
}

/// Every page, with those that it links to.
pub fn read_links(context: &Context) -> Result<Links> {
    let edges =
        context.read_lines(flags::required("--input")?).try_map(|line| match line.split_once([' ', '\t']) {
            Some((from, to)) => Ok((from.to_owned(), to.to_owned())),
            None => Err(format!("`{line}` is not `FROM TO`")),
        });
    let mentions = edges.distinct().flat_map(|(from, to)| [(from, Some(to.clone())), (to, None)]);
    Ok(mentions.group_by_key().map_values(|targets| targets.into_iter().flatten().collect()))
}

pub fn next_round(links: &Links, ranks: &Ranks) -> Ranks {
    links
        .join(ranks)
        .flat_map(|(page, (targets, rank))| {
            let share = rank / targets.len() as f64;
            // The zero keeps a page that nothing links to.
            targets.into_iter().map(move |target| (target, share)).chain([(page, 0.0)])
        })
        .reduce_by_key(|a, b| a + b)
        .map_values(|received| 1.0 - DAMPING + DAMPING * received)
}

pub fn print(ranks: &Ranks) -> Result {
    let ordered = ranks.sort_by_key(|(page, rank)| (Reverse(*rank), page.clone()));
    Ok(ordered.map(|(page, rank)| format!("{page}\t{rank}")).print()?)
}
