use launcher_model::{Exchange, Plan, Sink, Stage, StageId};

/// Numbers the blocks of a stage's output: one for each task that reads a part, and one for the whole.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) routes: Vec<Route>,
    pub(crate) holds_lines: bool,
    pub(crate) holds_bytes: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub reader: StageId,
    pub exchange: Exchange,
    pub tasks: u32,
    pub first_block: u32,
    pub is_relay: bool,
}

impl Route {
    pub fn is_partitioned(&self) -> bool {
        matches!(self.exchange, Exchange::Hash | Exchange::Rebalance)
    }
}

impl Layout {
    /// The whole output, with its last line ended.
    pub const LINES: u32 = 0;
    /// The whole output, byte for byte.
    pub const BYTES: u32 = 1;

    pub fn of(plan: &Plan, stage: StageId) -> Self {
        let mut next_block = Self::BYTES + 1;
        let route = |(reader, exchange): (StageId, Exchange)| {
            let Stage { tasks, is_relay, .. } = plan.stages[reader];
            let route = Route { reader, exchange, tasks, first_block: next_block, is_relay };
            next_block += route.tasks;
            route
        };
        let routes: Vec<_> = plan.readers(stage).map(route).collect();
        let sink = &plan.stages[stage].sink;
        let holds_lines =
            *sink == Sink::Print || routes.iter().any(|route| !route.is_partitioned() && !route.is_relay);
        let holds_bytes =
            (sink.is_held() && *sink != Sink::Print) || routes.iter().any(|route| route.is_relay);
        Self { routes, holds_lines, holds_bytes }
    }

    /// The block that a task of `reader` takes from each output.
    pub fn block_for(&self, reader: StageId, task: u32) -> u32 {
        match self.routes.iter().find(|route| route.reader == reader) {
            Some(route) if route.is_partitioned() => route.first_block + task,
            Some(route) if route.is_relay => Self::BYTES,
            _ => Self::LINES,
        }
    }

    pub fn result_block(sink: &Sink) -> u32 {
        if *sink == Sink::Print { Self::LINES } else { Self::BYTES }
    }
}
