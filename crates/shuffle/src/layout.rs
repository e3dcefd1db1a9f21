//! Which blocks a stage's output has, and which of them each reading task takes.

use std::ops::Range;

use launcher_model::{Combine, Exchange, Plan, RangeStep, Sink, StageId};

/// Numbers the blocks of a stage's output: one for each bucket of a stage that reads parts, and a few for the whole.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub(crate) routes: Vec<Route>,
    pub(crate) tasks: u32,
    /// If a stage takes the output's lines as items, this says which lines those are.
    pub(crate) items: Option<ItemRule>,
    pub(crate) combine: Option<Combine>,
    /// Whether anything reads the block [`Self::LINES`].
    pub(crate) holds_lines: bool,
    /// Whether anything reads the block [`Self::BYTES`].
    pub(crate) holds_bytes: bool,
    /// Whether anything may read the block [`Self::SMALL`].
    pub(crate) holds_small: bool,
    pub(crate) is_printed: bool,
    /// If a `range` exchange needs a sample of the keys, the largest number of buckets that it must serve.
    pub(crate) sampled_buckets: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ItemRule {
    /// A command's lines are text: blank ones are no items, and a CR or a byte order mark is no part of one.
    Text,
    /// A program's lines are its records, whatever they hold.
    Exact,
}

/// How the output reaches one reading stage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub reader: StageId,
    pub exchange: Exchange,
    /// How many parts the output has for this reader. Each of its tasks takes one, or several in a row.
    pub buckets: u32,
    /// How many tasks the reader has, if the plan knows that.
    pub tasks: Option<u32>,
    /// Whether a reader that turns out to have a single task takes the block [`Layout::SMALL`].
    pub keeps_small_in_order: bool,
    pub first_block: u32,
    /// The one block that every task of the reader takes, if the output is not partitioned for it.
    pub whole: Option<u32>,
    /// Whether its blocks are those of an earlier route, as when each round of a loop joins the same data.
    pub is_shared: bool,
}

impl Route {
    /// The blocks of one task's buckets.
    pub fn blocks_of(&self, task: u32, tasks: u32) -> Range<u32> {
        let start = |task: u32| (u64::from(task) * u64::from(self.buckets) / u64::from(tasks)) as u32;
        self.first_block + start(task)..self.first_block + start(task + 1)
    }
}

impl Layout {
    /// The whole output. A missing last newline is added, unless the output is printed and binary.
    pub const LINES: u32 = 0;
    /// The whole output, byte for byte.
    pub const BYTES: u32 = 1;
    /// An archive of the task's files, for the client or a relay.
    pub const FILES: u32 = 2;
    /// A sample of the keys, from which the bounds of a `range` exchange are chosen.
    pub(crate) const SAMPLE: u32 = 3;
    /// The lines that are items.
    pub(crate) const ITEMS: u32 = 4;
    /// The records in their own order, which buckets would lose. It is whole only if the output is small enough for
    /// a stage that sizes itself to have a single task.
    pub(crate) const SMALL: u32 = 5;
    const FIRST_PARTITION: u32 = 6;

    pub fn of(plan: &Plan, id: StageId) -> Self {
        let mut routes = Vec::new();
        let mut sampled_buckets = None;
        let mut first_block = Self::FIRST_PARTITION;
        for (reader, exchange) in plan.readers(id) {
            let stage = &plan.stages[reader];
            let whole = match (exchange, stage.range_step) {
                (_, Some(RangeStep::Bounds { buckets, .. })) => {
                    sampled_buckets = sampled_buckets.max(Some(buckets));
                    Some(Self::SAMPLE)
                }
                (Exchange::Forward, _) if stage.is_relay => Some(Self::BYTES),
                (Exchange::Forward | Exchange::Broadcast, _) => Some(Self::LINES),
                (Exchange::Items, _) => Some(Self::ITEMS),
                _ => None,
            };
            let route = Route {
                reader,
                exchange,
                buckets: stage.buckets.unwrap_or(stage.tasks),
                tasks: if stage.auto.is_some() { None } else { Some(stage.tasks) },
                // A sort gives its own order, and so does the end of a `combine`.
                keeps_small_in_order: stage.auto.is_some()
                    && !stage.sorted
                    && plan.stages[id].combine.is_none(),
                first_block,
                whole,
                is_shared: false,
            };
            let is_alike =
                |other: &&Route| other.exchange == Exchange::Hash && other.buckets == route.buckets;
            if exchange == Exchange::Hash
                && let Some(&first) = routes.iter().find(is_alike)
            {
                routes.push(Route { first_block: first.first_block, is_shared: true, ..route });
                continue;
            }
            routes.push(route);
            if whole.is_none() {
                first_block += route.buckets;
            }
        }
        let stage = &plan.stages[id];
        let holds = |block| {
            (stage.sink.is_held() && Self::result_block(&stage.sink) == block)
                || routes.iter().any(|route| route.whole == Some(block))
        };
        let holds_lines = holds(Self::LINES);
        let holds_bytes = holds(Self::BYTES);
        let item_rule = if plan.program.is_some() { ItemRule::Exact } else { ItemRule::Text };
        Self {
            items: if holds(Self::ITEMS) { Some(item_rule) } else { None },
            holds_small: routes.iter().any(|route| route.keeps_small_in_order && route.whole.is_none()),
            routes,
            tasks: stage.tasks,
            combine: stage.combine,
            holds_lines,
            holds_bytes,
            is_printed: stage.sink == Sink::Print,
            sampled_buckets,
        }
    }

    /// A layout with just the block [`Self::BYTES`].
    pub fn unchanged() -> Self {
        Self { holds_bytes: true, ..Self::default() }
    }

    /// The same layout, for a stage whose size has become known since the plan was made.
    pub fn with_tasks(&self, tasks: u32) -> Self {
        Self { tasks, ..self.clone() }
    }

    /// The blocks that one of the `tasks` of `reader` takes from an output.
    ///
    /// For `rebalance`, every output deals its records round-robin, starting at its first block. So that the extra
    /// records do not all go to the first tasks, the blocks are rotated by `records_before`, the number of records in
    /// earlier outputs. The tasks' shares then differ by one record at most.
    pub fn blocks_for(&self, reader: StageId, task: u32, tasks: u32, records_before: u64) -> Range<u32> {
        let only = |block: u32| block..block + 1;
        let Some(route) = self.routes.iter().find(|route| route.reader == reader) else {
            return only(Self::LINES);
        };
        if let Some(whole) = route.whole {
            return only(whole);
        }
        if route.keeps_small_in_order && tasks == 1 {
            return only(Self::SMALL);
        }
        if route.exchange == Exchange::Rebalance && route.tasks.is_some() {
            let first_reader = (records_before % u64::from(tasks)) as u32;
            return only(route.first_block + (task + tasks - first_reader) % tasks);
        }
        route.blocks_of(task, tasks)
    }

    /// The block that holds the result for this sink.
    pub fn result_block(sink: &Sink) -> u32 {
        if *sink == Sink::Print { Self::LINES } else { Self::BYTES }
    }

    pub(crate) fn block_count(&self) -> u32 {
        let last = self.routes.iter().rfind(|route| route.whole.is_none() && !route.is_shared);
        last.map_or(Self::FIRST_PARTITION, |route| route.first_block + route.buckets)
    }

    /// Whether the output must be split into records, to partition or to sample them.
    pub(crate) fn needs_records(&self) -> bool {
        let partitions = |route: &Route| route.whole.is_none() && route.exchange != Exchange::Files;
        self.sampled_buckets.is_some() || self.items.is_some() || self.routes.iter().any(partitions)
    }
}
