//! Writing a task's output: combining its records, and routing them to blocks.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use launcher_model::{AutoSize, Exchange, Share};
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use crate::blocks::Blocks;
use crate::combine::Combiner;
use crate::layout::ItemRule;
use crate::range::Sampler;
use crate::records::split_key;
use crate::{Bounds, Index, Layout, RecordSplitter};

/// Only this many of an output's largest blocks are reported to the scheduler, which places readers by them.
const MAX_SHARES: usize = 8;

/// Turns a task's output into the blocks that its readers take.
pub struct Writer {
    /// The checksum covers the output before `combine`, whose partial results depend on the memory budget.
    checksum: Xxh3,
    combiner: Option<(RecordSplitter, Combiner)>,
    router: Router,
}

/// A task's finished output.
pub struct Written {
    pub index: Index,
    pub checksum: u64,
    pub shares: Vec<Share>,
    pub items: u64,
    /// The size of the records and files that were divided among readers.
    pub bytes: u64,
}

/// Appends what is written to it to the blocks that the layout calls for.
struct Router {
    layout: Layout,
    task: u32,
    bounds: Bounds,
    sampler: Option<Sampler>,
    splitter: RecordSplitter,
    records: u64,
    bytes: u64,
    items: u64,
    ends_in_newline: bool,
    /// Whether printed output has a NUL byte, which is how Git and grep detect binary data. An added newline would
    /// damage such output.
    prints_binary: bool,
    blocks: Blocks,
}

impl Writer {
    pub fn new(layout: Layout, task: u32, bounds: Bounds, file: &Path, budget: usize) -> Self {
        let budget = if layout.combine.is_some() { budget / 2 } else { budget };
        let combiner =
            layout.combine.map(|combine| (RecordSplitter::default(), Combiner::new(combine, budget)));
        // Other bounds put the same records in other blocks, so they must change the checksum.
        let checksum = Xxh3::with_seed(bounds.digest());
        let router = Router {
            task,
            bounds,
            sampler: layout.sampled_buckets.map(|buckets| Sampler::new(task, layout.tasks, buckets)),
            splitter: RecordSplitter::default(),
            records: 0,
            bytes: 0,
            items: 0,
            ends_in_newline: true,
            prints_binary: false,
            blocks: Blocks::new(layout.block_count(), file, budget),
            layout,
        };
        Self { checksum, combiner, router }
    }

    pub fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.checksum.update(chunk);
        let Some((splitter, combiner)) = &mut self.combiner else { return self.router.write_all(chunk) };
        let mut partials = BufWriter::new(&mut self.router);
        splitter.push(chunk, |record| combiner.add(record, &mut partials))?;
        partials.flush()
    }

    /// Takes an archive for one task of the `files` readers, or with `None` for [`Layout::FILES`].
    pub fn archive(&mut self, partition: Option<u32>) -> impl Write {
        self.checksum.update(&partition.unwrap_or(u32::MAX).to_le_bytes());
        let routes = self.router.layout.routes.iter().filter(|route| route.exchange == Exchange::Files);
        let block_numbers = match partition {
            Some(task) => routes.map(|route| route.first_block + task).collect(),
            None => vec![Layout::FILES],
        };
        Archive { block_numbers, writer: self }
    }

    pub fn finish(mut self) -> io::Result<Written> {
        if let Some((mut splitter, mut combiner)) = self.combiner {
            let mut partials = BufWriter::new(&mut self.router);
            splitter.finish(|record| combiner.add(record, &mut partials))?;
            combiner.drain(&mut partials)?;
            partials.flush()?;
        }
        self.router.finish(self.checksum.digest())
    }
}

/// Appends the same bytes to each of several blocks.
struct Archive<'a> {
    block_numbers: Vec<u32>,
    writer: &'a mut Writer,
}

impl Write for Archive<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.checksum.update(bytes);
        self.writer.router.bytes += bytes.len() as u64;
        for &block in &self.block_numbers {
            self.writer.router.blocks.append(block, bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for Router {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        if let Some(&last) = chunk.last() {
            self.ends_in_newline = last == b'\n';
        }
        if self.layout.is_printed && memchr::memchr(0, chunk).is_some() {
            self.prints_binary = true;
        }
        if self.layout.holds_lines {
            self.blocks.append(Layout::LINES, chunk)?;
        }
        if self.layout.holds_bytes {
            self.blocks.append(Layout::BYTES, chunk)?;
        }
        if self.layout.needs_records() {
            let mut splitter = std::mem::take(&mut self.splitter);
            splitter.push(chunk, |record| self.partition(record))?;
            self.splitter = splitter;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Router {
    fn partition(&mut self, record: &[u8]) -> io::Result<()> {
        if let Some(sampler) = &mut self.sampler {
            sampler.add(record);
        }
        self.bytes += record.len() as u64 + 1;
        if self.layout.holds_small && self.bytes <= AutoSize::SMALL_BYTES {
            self.blocks.append_line(Layout::SMALL, record)?;
        }
        if let Some(item) = self.layout.items.and_then(|rule| as_item(record, rule)) {
            self.blocks.append_line(Layout::ITEMS, item)?;
            self.items += 1;
        }
        for route in self.layout.routes.iter().filter(|route| !route.is_shared) {
            let bucket_of = |number: u64| (number % u64::from(route.buckets)) as u32;
            let bucket = match route.exchange {
                Exchange::Hash => bucket_of(xxh3_64(split_key(record).0)),
                Exchange::Range => self.bounds.bucket_of(record),
                // Every output starts at its first block. `Layout::blocks_for` evens that out for the readers.
                Exchange::Rebalance if route.tasks.is_some() => bucket_of(self.records),
                // A task takes several buckets in a row, so dealing in turn would give it all of each short output.
                Exchange::Rebalance => {
                    bucket_of(xxh3_64_with_seed(&self.records.to_le_bytes(), self.task.into()))
                }
                Exchange::Forward | Exchange::Broadcast | Exchange::Files | Exchange::Items => continue,
            };
            self.blocks.append_line(route.first_block + bucket, record)?;
        }
        self.records += 1;
        Ok(())
    }

    fn finish(mut self, checksum: u64) -> io::Result<Written> {
        std::mem::take(&mut self.splitter).finish(|record| self.partition(record))?;
        if self.layout.holds_lines && !self.ends_in_newline && !self.prints_binary {
            self.blocks.append(Layout::LINES, b"\n")?;
        }
        if let Some(sampler) = self.sampler {
            self.blocks.append(Layout::SAMPLE, &sampler.into_lines())?;
        }
        let (index, sizes) = self.blocks.finish()?;
        Ok(Written {
            index,
            checksum,
            shares: largest_shares(&self.layout, self.task, &sizes),
            items: self.items,
            bytes: self.bytes,
        })
    }
}

fn as_item(line: &[u8], rule: ItemRule) -> Option<&[u8]> {
    if rule == ItemRule::Exact {
        return Some(line);
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if line.trim_ascii().is_empty() { None } else { Some(line) }
}

fn largest_shares(layout: &Layout, own_task: u32, sizes: &[u64]) -> Vec<Share> {
    let mut shares = Vec::new();
    for route in &layout.routes {
        let share = |task, bytes| Share { stage: route.reader, task, bytes };
        match (route.exchange, route.whole, route.tasks) {
            (Exchange::Forward, Some(block), _) => shares.push(share(own_task, sizes[block as usize])),
            (Exchange::Hash | Exchange::Range | Exchange::Files, None, Some(tasks)) => {
                let size = |task| route.blocks_of(task, tasks).map(|block| sizes[block as usize]).sum();
                shares.extend((0..tasks).map(|task| share(task, size(task))));
            }
            // Every task reads the same amount, or it is not known yet which tasks there will be.
            _ => {}
        }
    }
    shares.retain(|share| share.bytes > 0);
    shares.sort_by_key(|share| Reverse(share.bytes));
    shares.iter().take(MAX_SHARES).copied().collect()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::ops::Range;

    use launcher_model::{Input, Location, Plan, Side, Sink, Stage};

    use super::*;
    use crate::read_segments;

    /// Stage 0 is written to the client and read by stages 1 to 4, which have three tasks each.
    fn write(chunks: &[&[u8]], budget: usize, directory: &Path) -> (Layout, Written) {
        let reader =
            |exchange| Stage { inputs: vec![Input { parent: 0, exchange }], tasks: 3, ..Stage::default() };
        let producer = Stage {
            sink: Sink::Folder {
                path: Location::parse("out"),
                side: Side::Client,
                options: Default::default(),
            },
            ..Stage::default()
        };
        let stages = [producer]
            .into_iter()
            .chain([Exchange::Hash, Exchange::Rebalance, Exchange::Broadcast, Exchange::Hash].map(reader))
            .collect();
        let layout = Layout::of(&Plan { stages, ..Plan::default() }, 0);
        let mut writer =
            Writer::new(layout.clone(), 1, Bounds::default(), &directory.join(budget.to_string()), budget);
        for chunk in chunks {
            writer.push(chunk).unwrap();
        }
        (layout, writer.finish().unwrap())
    }

    fn read(written: &Written, blocks: Range<u32>) -> io::Result<String> {
        let segments = written.index.segments(blocks).into_iter().map(|(_, segment)| segment);
        io::read_to_string(read_segments(segments.collect()))
    }

    fn block(written: &Written, block: u32) -> String {
        read(written, block..block + 1).unwrap()
    }

    #[test]
    fn each_exchange_gets_its_records() {
        let directory = tempfile::tempdir().unwrap();
        let (layout, written) = write(&[b"k\t1\nother\nk", b"\t2\n\nk"], 4, directory.path());
        let parts = |stage| {
            (0..3)
                .map(|task| read(&written, layout.blocks_for(stage, task, 3, 1)).unwrap())
                .collect::<Vec<_>>()
        };

        let with_k: Vec<_> = parts(1).into_iter().filter(|part| part.contains('k')).collect();
        assert_eq!((with_k.len(), with_k[0].matches('k').count()), (1, 3));
        assert_eq!(parts(1).concat().len(), 17);
        assert_eq!(layout.blocks_for(4, 2, 3, 0), layout.blocks_for(1, 2, 3, 0));
        assert_eq!(parts(2), ["k\t2\n", "k\t1\n\n", "other\nk\n"]);
        assert_eq!(parts(3), ["k\t1\nother\nk\t2\n\nk\n"; 3]);
        assert_eq!(block(&written, Layout::BYTES), "k\t1\nother\nk\t2\n\nk");
    }

    #[test]
    fn neither_chunks_nor_spills_change_the_result() {
        let directory = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let bytes: Vec<u8> = (0..20_000).map(|_| b"abc\t\n"[random.usize(..5)]).collect();
        let (_, whole) = write(&[&bytes], 1 << 20, directory.path());
        let (_, spilled) = write(&bytes.chunks(37).collect::<Vec<_>>(), 100, directory.path());
        assert_eq!((whole.checksum, &whole.shares), (spilled.checksum, &spilled.shares));
        for number in 0..12 {
            assert_eq!(block(&whole, number), block(&spilled, number));
        }
    }

    #[test]
    fn a_tiny_output_makes_no_file_and_a_large_one_few_segments() {
        let directory = tempfile::tempdir().unwrap();
        let (_, tiny) = write(&[b"one\n"], 1 << 20, directory.path());
        assert_eq!(
            (block(&tiny, Layout::LINES), directory.path().read_dir().unwrap().count()),
            ("one\n".into(), 0)
        );

        let line = [[b'x'; 4095].as_slice(), b"\n"].concat();
        let (_, large) = write(&[line.as_slice(); 2048], 1 << 26, directory.path());
        assert!(block(&large, Layout::LINES).as_bytes() == line.repeat(2048));
        assert!((2..40).contains(&large.index.segments(0..1).len()));
    }

    #[test]
    fn a_shortened_file_is_an_error_and_not_an_early_end() {
        let directory = tempfile::tempdir().unwrap();
        let (_, written) = write(&[&b"one\ntwo\n".repeat(100)], 100, directory.path());
        assert!(written.index.is_intact());
        File::options().write(true).open(directory.path().join("100")).unwrap().set_len(4).unwrap();
        assert!(!written.index.is_intact());
        assert!(read(&written, 0..1).is_err());
    }

    #[test]
    fn any_number_of_tasks_share_the_buckets_and_a_single_one_keeps_the_order() {
        let directory = tempfile::tempdir().unwrap();
        let lines: String = (0..1_000).map(|number| format!("{}\t{number}\n", number % 300)).collect();
        for exchange in [Exchange::Hash, Exchange::Rebalance] {
            let reader = Stage {
                inputs: vec![Input { parent: 0, exchange }],
                auto: Some(AutoSize::default()),
                buckets: Some(64),
                ..Stage::default()
            };
            let layout = Layout::of(&Plan { stages: vec![Stage::default(), reader], ..Plan::default() }, 0);
            let file = directory.path().join(exchange.name());
            let mut writer = Writer::new(layout.clone(), 0, Bounds::default(), &file, 1 << 20);
            writer.push(lines.as_bytes()).unwrap();
            let written = writer.finish().unwrap();
            let part = |task, tasks| read(&written, layout.blocks_for(1, task, tasks, 0)).unwrap();

            assert_eq!((part(0, 1), written.bytes), (lines.clone(), lines.len() as u64));
            for tasks in [2, 3, 8] {
                let parts: Vec<_> = (0..tasks).map(|task| part(task, tasks)).collect();
                assert!(parts.iter().all(|part| part.len() > lines.len() / 2 / tasks as usize));
                let mut records: Vec<_> = parts.iter().flat_map(|part| part.lines()).collect();
                records.sort_by_key(|record| record.split_once('\t').unwrap().1.parse::<u32>().unwrap());
                assert_eq!(records, lines.lines().collect::<Vec<_>>());
            }
        }
    }
}
