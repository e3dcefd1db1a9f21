//! How long stages take, and how fast they go.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::{Event, Record, StageState, TaskCounts, TimedEvent, Usage, between, text};

/// Rates over less time than this say little.
const MIN_MEASURED_TIME: Duration = Duration::from_secs(1);

/// How far one stage has come, and in what time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// The time that it has spent running, over all of its attempts.
    pub time: Duration,
    pub tasks: TaskCounts,
    pub usage: Usage,
}

/// Adds up the periods in which a stage was running.
#[derive(Clone, Copy, Default)]
struct Stopwatch {
    earlier_periods: Duration,
    running_since: Option<Timestamp>,
}

impl Stopwatch {
    fn elapsed(self, now: Timestamp) -> Duration {
        match self.running_since {
            Some(since) => self.earlier_periods + between(since, now),
            None => self.earlier_periods,
        }
    }
}

impl Record {
    /// Returns the pace of each stage, in stage order.
    pub fn paces(&self, now: Timestamp) -> Vec<Pace> {
        let mut stopwatches: HashMap<&str, Stopwatch> = HashMap::new();
        for TimedEvent { time, event, .. } in self.events.since(0) {
            if let Event::Stage { stage, state, .. } = event {
                let stopwatch = stopwatches.entry(stage).or_default();
                stopwatch.earlier_periods = stopwatch.elapsed(*time);
                stopwatch.running_since = if *state == StageState::Running { Some(*time) } else { None };
            }
        }
        let paces = self.status.stages.iter().map(|stage| Pace {
            time: stopwatches.get(stage.name.as_str()).copied().unwrap_or_default().elapsed(now),
            tasks: stage.tasks,
            usage: self.usage.get(stage.id).copied().unwrap_or_default(),
        });
        paces.collect()
    }
}

impl Pace {
    /// Describes a running stage with texts such as `12 MiB/s` and `about 8 s left`. Each is left out until it is known.
    pub fn outlook(&self) -> Vec<String> {
        if self.time < MIN_MEASURED_TIME {
            return Vec::new();
        }
        [self.throughput(), self.time_left()].into_iter().flatten().collect()
    }

    fn throughput(&self) -> Option<String> {
        let seconds = self.time.as_secs_f64();
        let bytes = if self.usage.bytes_in > 0 { self.usage.bytes_in } else { self.usage.bytes_out };
        let bytes_per_second = bytes as f64 / seconds;
        let tasks_per_second = f64::from(self.tasks.finished) / seconds;
        if bytes_per_second >= 1024.0 {
            Some(format!("{}/s", text::size(bytes_per_second as u64)))
        } else if tasks_per_second >= 1.0 {
            Some(format!("{tasks_per_second:.1} tasks/s"))
        } else if self.tasks.finished > 0 {
            Some(format!("{:.1} tasks/min", tasks_per_second * 60.0))
        } else {
            None
        }
    }

    fn time_left(&self) -> Option<String> {
        let TaskCounts { total, finished, .. } = self.tasks;
        if finished == 0 || finished >= total {
            return None;
        }
        let seconds = self.time.as_secs_f64() * f64::from(total - finished) / f64::from(finished);
        Some(format!("about {} left", text::duration(Duration::from_secs(seconds.ceil() as u64))))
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
