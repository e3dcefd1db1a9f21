//! Puts a trace's events together, and keeps the result within a size.
//!
//! Past its limit a profile keeps a sample of each large stage's tasks, which gives fair medians, and every attempt
//! that stands out: the first and the last, the extremes of each measure, and those that did not succeed, with their retries.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use jiff::Timestamp;
use launcher_model::{AttemptId, Failure, limits};

use crate::{Attempt, Edge, Outcome, TaskManager, TraceEvent};

/// For each of these, a stage's lowest and highest attempt is always kept.
const MEASURES: [fn(&Attempt) -> i128; 10] = [
    |attempt| attempt.start.as_nanosecond(),
    |attempt| attempt.end.unwrap_or(attempt.start).as_nanosecond(),
    |attempt| attempt.duration(attempt.start).as_nanos() as i128,
    |attempt| attempt.usage.records_in.into(),
    |attempt| attempt.usage.bytes_in.into(),
    |attempt| attempt.usage.records_out.into(),
    |attempt| attempt.usage.bytes_out.into(),
    |attempt| attempt.usage.bytes_spilled.into(),
    |attempt| attempt.usage.peak_memory.into(),
    |attempt| attempt.usage.cpu_micros.into(),
];

#[derive(Clone, Debug, Default)]
pub struct Profile {
    limit: usize,
    /// Thinning costs time, so it is put off until there are more attempts than this.
    thin_at: usize,
    /// When each epoch began.
    pub job_managers: BTreeMap<u32, Timestamp>,
    pub task_managers: BTreeMap<String, TaskManager>,
    /// Ids sort in the order in which the attempts were launched.
    pub attempts: BTreeMap<AttemptId, Attempt>,
    pub failures: Vec<Failure>,
    pub edges: Vec<Edge>,
    /// How often each stage's sample has been halved.
    halvings: BTreeMap<String, u32>,
}

impl Profile {
    /// Makes a profile that holds about `limit` attempts.
    pub fn new(limit: usize) -> Self {
        Self { limit, thin_at: limit, ..Self::default() }
    }

    /// Reading a trace again from its start changes nothing in the end.
    pub fn add(&mut self, event: TraceEvent) {
        match event {
            TraceEvent::JobManager { epoch, time } => {
                self.job_managers.insert(epoch, time);
                let earlier = self.attempts.range_mut(..AttemptId::new(epoch, 0)).map(|(_, attempt)| attempt);
                for attempt in earlier.filter(|attempt| attempt.end.is_none()) {
                    attempt.end = Some(time);
                    attempt.outcome = Outcome::Unknown;
                }
            }
            TraceEvent::TaskManager(mut new) => {
                if let Some(old) = self.task_managers.get(&new.name) {
                    new.requested = old.requested.min(new.requested);
                    new.ready = old.ready.or(new.ready);
                }
                self.task_managers.insert(new.name.clone(), new);
            }
            TraceEvent::Attempt(mut new) => {
                if let Some(old) = self.attempts.get(&new.id) {
                    new.start = old.start.min(new.start);
                }
                self.attempts.insert(new.id, new);
                if self.attempts.len() > self.thin_at {
                    self.thin(self.limit);
                    self.thin_at = self.attempts.len().max(self.limit) + self.limit / 2;
                }
            }
            TraceEvent::Failure(failure) => {
                if self.failures.len() < limits::TRACED_FAILURES && !self.failures.contains(&failure) {
                    self.failures.push(failure);
                }
            }
            TraceEvent::Edge(edge) if self.edges.contains(&edge) => {}
            TraceEvent::Edge(edge) => self.edges.push(edge),
            TraceEvent::Sample { stage, halvings } => {
                let known = self.halvings.entry(stage).or_default();
                *known = halvings.max(*known);
            }
        }
    }

    /// Whether the attempt is in its stage's fair sample, and not only kept because it stands out.
    pub fn is_drawn(&self, attempt: &Attempt) -> bool {
        let halvings = self.halvings.get(&attempt.stage).copied().unwrap_or(0);
        // Fibonacci hashing keeps any pattern among the tasks from lining up with the sample.
        attempt.task.wrapping_mul(0x9e37_79b9).leading_zeros() >= halvings
    }

    pub fn is_sample(&self, stage: &str) -> bool {
        self.halvings.contains_key(stage)
    }

    fn thin(&mut self, limit: usize) {
        let notable = self.notable(limit / 4);
        loop {
            let mut drawn: HashMap<&str, usize> = HashMap::new();
            let mut kept = HashSet::clone(&notable);
            for attempt in self.attempts.values().filter(|attempt| self.is_drawn(attempt)) {
                *drawn.entry(&attempt.stage).or_default() += 1;
                kept.insert(attempt.id);
            }
            // The largest stages give way first, so that a small one stays whole.
            let largest = drawn.values().copied().max().unwrap_or(0);
            let can_halve = |stage: &str| self.halvings.get(stage).is_none_or(|&done| done < u32::BITS);
            drawn.retain(|stage, &mut count| count > largest / 2 && count > 1 && can_halve(stage));
            if kept.len() <= limit || drawn.is_empty() {
                self.attempts.retain(|id, _| kept.contains(id));
                return;
            }
            for stage in drawn.into_keys().map(str::to_owned).collect::<Vec<_>>() {
                *self.halvings.entry(stage).or_default() += 1;
            }
        }
    }

    fn notable(&self, most_unsuccessful: usize) -> HashSet<AttemptId> {
        let mut stages: HashMap<(&str, bool), Vec<&Attempt>> = HashMap::new();
        let mut notable = HashSet::new();
        for attempt in self.attempts.values().rev() {
            if attempt.outcome == Outcome::Succeeded {
                stages.entry((&attempt.stage, attempt.helper)).or_default().push(attempt);
            } else if notable.len() < most_unsuccessful {
                notable.insert(attempt.id);
            }
        }
        // Without its later success, a task with a failed attempt would look as if it had failed.
        let retried: HashSet<_> =
            notable.iter().map(|id| (&self.attempts[id].stage, self.attempts[id].task)).collect();
        let successes =
            stages.values().flatten().filter(|attempt| retried.contains(&(&attempt.stage, attempt.task)));
        notable.extend(successes.map(|attempt| attempt.id));
        for attempts in stages.values() {
            for measure in MEASURES {
                let lowest = attempts.iter().min_by_key(|attempt| measure(attempt));
                let highest = attempts.iter().max_by_key(|attempt| measure(attempt));
                notable.extend([lowest, highest].into_iter().flatten().map(|attempt| attempt.id));
            }
        }
        notable
    }

    /// Compresses as much as fits in `room` bytes, for the job's record. The record has the failures already.
    pub fn pack(mut self, room: usize) -> Vec<u8> {
        for limit in [self.limit, self.limit / 4, 0] {
            self.thin(limit);
            let lines: String = self.events_without_failures().iter().map(TraceEvent::to_json).collect();
            match zstd::encode_all(lines.as_bytes(), zstd::DEFAULT_COMPRESSION_LEVEL) {
                Ok(packed) if packed.len() <= room => return packed,
                _ => {}
            }
        }
        Vec::new()
    }

    fn events_without_failures(&self) -> Vec<TraceEvent> {
        let mut events = Vec::new();
        for (&epoch, &time) in &self.job_managers {
            events.push(TraceEvent::JobManager { epoch, time });
        }
        events.extend(self.task_managers.values().cloned().map(TraceEvent::TaskManager));
        events.extend(self.edges.iter().cloned().map(TraceEvent::Edge));
        for (stage, &halvings) in &self.halvings {
            events.push(TraceEvent::Sample { stage: stage.clone(), halvings });
        }
        events.extend(self.attempts.values().cloned().map(TraceEvent::Attempt));
        events
    }

    pub fn add_packed(&mut self, packed: &[u8]) -> io::Result<()> {
        let lines = io::read_to_string(zstd::Decoder::new(packed)?)?;
        for event in lines.lines().filter_map(TraceEvent::parse) {
            self.add(event);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use launcher_model::Usage;

    use super::*;

    fn at(millisecond: u32) -> Timestamp {
        Timestamp::from_millisecond(millisecond.into()).unwrap()
    }

    fn attempt(id: u32, stage: &str, task: u32, millis: u32) -> Attempt {
        Attempt {
            id: AttemptId::new(1, id),
            stage: stage.to_owned(),
            helper: false,
            task,
            attempt: 0,
            task_manager: "tm".to_owned(),
            input: None,
            start: at(id),
            end: Some(at(id + millis)),
            outcome: Outcome::Succeeded,
            preparing_ms: 0,
            usage: Usage::default(),
        }
    }

    #[test]
    fn a_sample_keeps_the_median_the_extremes_the_failures_and_small_stages() {
        let mut profile = Profile::new(1_000);
        for task in 0..10 {
            profile.add(TraceEvent::Attempt(attempt(task, "small", task, 5)));
        }
        for task in 0..50_000 {
            // Even tasks are the quicker half, which a sample of every second task would miss.
            let millis = if task == 777 { 9_000 } else { task % 2 * 50 + task / 2 % 50 };
            let outcome = if task == 333 { Outcome::Failed } else { Outcome::Succeeded };
            profile
                .add(TraceEvent::Attempt(Attempt { outcome, ..attempt(10 + task, "large", task, millis) }));
            assert!(profile.attempts.len() <= 1_500);
        }
        profile.add(TraceEvent::Attempt(Attempt {
            id: AttemptId::new(1, 60_000),
            ..attempt(400, "large", 333, 7)
        }));
        let mut unpacked = Profile::new(usize::MAX);
        unpacked.add_packed(&profile.pack(100_000)).unwrap();

        let of = |stage| unpacked.attempts.values().filter(move |attempt| attempt.stage == stage);
        assert_eq!(
            (of("small").count(), unpacked.is_sample("small"), unpacked.is_sample("large")),
            (10, false, true)
        );
        assert!([333, 777, 49_999].iter().all(|&task| of("large").any(|attempt| attempt.task == task)));
        assert_eq!(of("large").filter(|attempt| attempt.task == 333).count(), 2);
        let drawn = of("large").filter(|attempt| unpacked.is_drawn(attempt));
        let mut millis: Vec<_> = drawn.map(|attempt| attempt.duration(at(0)).as_millis()).collect();
        millis.sort();
        assert!(millis.len() > 400 && (45..55).contains(&millis[millis.len() / 2]), "{millis:?}");
    }

    #[test]
    fn a_packed_profile_never_outgrows_its_room() {
        let mut profile = Profile::new(2_000);
        for task in 0..2_000 {
            profile.add(TraceEvent::Attempt(attempt(task, "a", task, task * task % 977)));
        }
        let sizes = [1 << 20, 12_000, 1_000, 10].map(|room| (profile.clone().pack(room).len(), room));
        assert!(
            sizes.iter().all(|(size, room)| size <= room) && sizes.is_sorted_by(|a, b| a.0 > b.0),
            "{sizes:?}"
        );
    }

    #[test]
    fn a_successor_continues_the_attempts_that_it_finds_running() {
        let running = |id| Attempt { end: None, outcome: Outcome::Running, ..attempt(id, "a", id, 0) };
        let trace = [
            TraceEvent::JobManager { epoch: 1, time: at(0) },
            TraceEvent::Attempt(running(1)),
            TraceEvent::Attempt(running(2)),
            TraceEvent::JobManager { epoch: 2, time: at(100) },
            TraceEvent::Attempt(Attempt { start: at(110), ..attempt(2, "a", 2, 198) }),
        ];
        let mut profile = Profile::new(100);
        for _ in 0..2 {
            for event in &trace {
                profile.add(TraceEvent::parse(&event.to_json()).unwrap());
            }
            let seen: Vec<_> = profile
                .attempts
                .values()
                .map(|attempt| (attempt.outcome, attempt.start, attempt.end))
                .collect();
            assert_eq!(
                seen,
                [(Outcome::Unknown, at(1), Some(at(100))), (Outcome::Succeeded, at(2), Some(at(200)))]
            );
        }
    }
}
