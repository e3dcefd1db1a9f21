//! How long stages take, and how fast they go.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::{Event, Record, StageState, Stamped, TaskCounts, Usage, text};

/// Rates over less time than this say little.
const SETTLED: Duration = Duration::from_secs(1);

/// One stage so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// The time that it has spent running, over all of its attempts.
    pub time: Duration,
    pub tasks: TaskCounts,
    pub usage: Usage,
}

/// Zero if `later` is not, since the two may come from different machines' clocks.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}

impl Record {
    /// In stage order.
    pub fn paces(&self, now: Timestamp) -> Vec<Pace> {
        let mut clocks: HashMap<&str, (Duration, Option<Timestamp>)> = HashMap::new();
        for Stamped { time, event, .. } in self.events.since(0) {
            if let Event::Stage { stage, state, .. } = event {
                let (spent, since) = clocks.entry(stage).or_default();
                *spent += since.map_or(Duration::ZERO, |since| between(since, *time));
                *since = (*state == StageState::Running).then_some(*time);
            }
        }
        let pace = |stage: &crate::StageStatus| {
            let (spent, since) = clocks.get(stage.name.as_str()).copied().unwrap_or_default();
            let time = spent + since.map_or(Duration::ZERO, |since| between(since, now));
            Pace { time, tasks: stage.tasks, usage: self.usage.get(stage.id).copied().unwrap_or_default() }
        };
        self.status.stages.iter().map(pace).collect()
    }
}

impl Pace {
    /// Such as `12 MiB/s` and `about 8 s left`, for a running stage. Each is left out until it is known.
    pub fn outlook(&self) -> Vec<String> {
        if self.time < SETTLED {
            return Vec::new();
        }
        let (seconds, TaskCounts { total, finished, .. }) = (self.time.as_secs_f64(), self.tasks);
        let bytes = if self.usage.bytes_in > 0 { self.usage.bytes_in } else { self.usage.bytes_out };
        let throughput = match (bytes as f64 / seconds, f64::from(finished) / seconds) {
            (1024.0.., _) => Some(format!("{}/s", text::size((bytes as f64 / seconds) as u64))),
            (_, tasks @ 1.0..) => Some(format!("{tasks:.1} tasks/s")),
            (_, tasks) => (finished > 0).then(|| format!("{:.1} tasks/min", tasks * 60.0)),
        };
        let left = (1..total).contains(&finished).then(|| {
            let left = seconds * f64::from(total - finished) / f64::from(finished);
            format!("about {} left", text::duration(Duration::from_secs(left.ceil() as u64)))
        });
        throughput.into_iter().chain(left).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Plan, Stage};

    #[test]
    fn a_stage_s_time_leaves_out_the_pause_before_its_rerun() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let plan: Plan = Plan { stages: vec![Stage::default()], ..Plan::default() };
        let mut record = Record::new("j".parse().unwrap(), "local", &plan, at(0));
        record.set_stage(0, StageState::Running, 0, at(1));
        record.set_stage(0, StageState::Finished, 0, at(4));
        record.set_stage(0, StageState::Resubmitting, 0, at(50));
        record.set_stage(0, StageState::Running, 1, at(60));
        assert_eq!(record.paces(at(62))[0].time, Duration::from_secs(5));
    }

    #[test]
    fn the_outlook_has_only_what_is_known() {
        let outlook = |millis, finished, bytes_in| {
            let tasks = TaskCounts { total: 10, finished, ..TaskCounts::default() };
            Pace { time: Duration::from_millis(millis), tasks, usage: Usage { bytes_in, ..Usage::default() } }
                .outlook()
                .join(", ")
        };
        assert_eq!(outlook(2_000, 2, 24 << 20), "12 MiB/s, about 8 s left");
        assert_eq!(outlook(2_000, 0, 24 << 20), "12 MiB/s");
        assert_eq!(outlook(60_000, 5, 0), "5.0 tasks/min, about 60 s left");
        assert_eq!([outlook(2_000, 0, 0), outlook(10, 2, 1 << 20)], ["", ""]);
    }
}
