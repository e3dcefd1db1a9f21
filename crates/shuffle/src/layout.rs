//! Which blocks a stage's output has, and which of them each reading task takes.

use launcher_model::{Combine, Exchange, Plan, RangeStep, Sink, StageId};

/// Numbers the blocks of a stage's output: one for each task that reads a part, and a few for the whole.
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
    pub(crate) is_printed: bool,
    /// If a `range` exchange needs a sample of the keys, the largest number of ranges that it must serve.
    pub(crate) sampled_ranges: Option<u32>,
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
    pub tasks: u32,
    pub first_block: u32,
    /// The one block that every task of the reader takes, if the output is not partitioned for it.
    pub whole: Option<u32>,
    /// Whether its blocks are those of an earlier route, as when each round of a loop joins the same data.
    pub is_shared: bool,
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
    const FIRST_PARTITION: u32 = 5;

    pub fn of(plan: &Plan, id: StageId) -> Self {
        let mut routes = Vec::new();
        let mut sampled_ranges = None;
        let mut first_block = Self::FIRST_PARTITION;
        for (reader, exchange) in plan.readers(id) {
            let stage = &plan.stages[reader];
            let whole = match (exchange, stage.range_step) {
                (_, Some(RangeStep::Bounds { ranges })) => {
                    sampled_ranges = sampled_ranges.max(Some(ranges));
                    Some(Self::SAMPLE)
                }
                (Exchange::Forward, _) if stage.is_relay => Some(Self::BYTES),
                (Exchange::Forward | Exchange::Broadcast, _) => Some(Self::LINES),
                (Exchange::Items, _) => Some(Self::ITEMS),
                _ => None,
            };
            let is_alike = |route: &&Route| route.exchange == Exchange::Hash && route.tasks == stage.tasks;
            if exchange == Exchange::Hash
                && let Some(&first) = routes.iter().find(is_alike)
            {
                routes.push(Route { reader, is_shared: true, ..first });
                continue;
            }
            routes.push(Route { reader, exchange, tasks: stage.tasks, first_block, whole, is_shared: false });
            if whole.is_none() {
                first_block += stage.tasks;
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
            routes,
            tasks: stage.tasks,
            combine: stage.combine,
            holds_lines,
            holds_bytes,
            is_printed: stage.sink == Sink::Print,
            sampled_ranges,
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

    /// The block that a task of `reader` takes from an output.
    ///
    /// For `rebalance`, every output deals its records round-robin, starting at its first block. So that the extra
    /// records do not all go to the first tasks, the blocks are rotated by `records_before`, the number of records in
    /// earlier outputs. The tasks' shares then differ by one record at most.
    pub fn block_for(&self, reader: StageId, task: u32, records_before: u64) -> u32 {
        let Some(route) = self.routes.iter().find(|route| route.reader == reader) else { return Self::LINES };
        if let Some(whole) = route.whole {
            return whole;
        }
        if route.exchange != Exchange::Rebalance {
            return route.first_block + task;
        }
        let first_reader = (records_before % u64::from(route.tasks)) as u32;
        route.first_block + (task + route.tasks - first_reader) % route.tasks
    }

    /// The block that holds the result for this sink.
    pub fn result_block(sink: &Sink) -> u32 {
        if *sink == Sink::Print { Self::LINES } else { Self::BYTES }
    }

    pub(crate) fn block_count(&self) -> u32 {
        let last = self.routes.iter().rfind(|route| route.whole.is_none() && !route.is_shared);
        last.map_or(Self::FIRST_PARTITION, |route| route.first_block + route.tasks)
    }

    /// Whether the output must be split into records, to partition or to sample them.
    pub(crate) fn needs_records(&self) -> bool {
        let partitions = |route: &Route| route.whole.is_none() && route.exchange != Exchange::Files;
        self.sampled_ranges.is_some() || self.items.is_some() || self.routes.iter().any(partitions)
    }
}
