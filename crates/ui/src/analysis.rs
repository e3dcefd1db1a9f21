//! Groups a job's attempts by stage, and finds its critical path.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use launcher_history::{Attempt, Outcome, Profile};
use launcher_model::{Event, Failure, Pace, Record, StageId, StageState, StageStatus, between};

pub struct Analysis<'a> {
    pub record: &'a Record,
    pub profile: &'a Profile,
    /// The job's end, or the present.
    pub now: Timestamp,
    pub stages: Vec<StageAnalysis<'a>>,
    /// All known failures. The oldest comes first.
    pub failures: Vec<&'a Failure>,
    /// The legs follow each other from the submission on, without a gap. There are none if no attempt is known.
    pub critical_path: Vec<Leg>,
}

pub struct StageAnalysis<'a> {
    pub status: &'a StageStatus,
    pub pace: Pace,
    /// All known attempts, including those of the launcher's own helper tasks.
    pub attempts: Vec<&'a Attempt>,
    /// The last successful attempt of each task.
    pub finished: Vec<&'a Attempt>,
    /// When the last attempt that the stage needed ended.
    pub end: Option<Timestamp>,
    /// The attempt that held the stage up.
    pub critical_attempt: Option<&'a Attempt>,
    /// When the stage's parents had first finished, so that its tasks could start.
    pub start: Option<Timestamp>,
    /// When each task's first attempt started.
    task_starts: HashMap<u32, Timestamp>,
}

/// The attempts of one task that came to nothing.
#[derive(Clone, Copy, Default)]
pub struct Waste {
    pub task: u32,
    pub attempts: usize,
    pub time: Duration,
}

impl<'a> StageAnalysis<'a> {
    fn new(
        status: &'a StageStatus,
        pace: Pace,
        attempts: Vec<&'a Attempt>,
        start: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let mut finished = BTreeMap::new();
        let mut task_starts = HashMap::new();
        for &attempt in attempts.iter().filter(|attempt| !attempt.helper) {
            task_starts.entry(attempt.task).or_insert(attempt.start);
            if attempt.outcome == Outcome::Succeeded {
                finished.insert(attempt.task, attempt);
            }
        }
        // Helpers run after the stage's own tasks and are mostly brief, so the last to end may not be to blame.
        let last_task = last_to_end(attempts.iter().copied().filter(|attempt| !attempt.helper), now);
        let last_helper = last_to_end(attempts.iter().copied().filter(|attempt| attempt.helper), now);
        let candidates = [last_task, last_helper].into_iter().flatten();
        let critical_attempt = match status.state {
            StageState::Failed => last_to_end(
                attempts.iter().copied().filter(|attempt| attempt.outcome == Outcome::Failed),
                now,
            ),
            // Its tasks were stopped, so none of them is to blame.
            StageState::Canceled => None,
            _ => candidates.clone().max_by_key(|attempt| attempt.duration(now)),
        };
        Self {
            status,
            pace,
            attempts,
            finished: finished.into_values().collect(),
            end: candidates.map(|attempt| attempt.end.unwrap_or(now)).max(),
            critical_attempt,
            start,
            task_starts,
        }
    }

    /// How long the task waited for a slot, from the stage's start to its own.
    pub fn queued(&self, task: u32) -> Duration {
        match (self.start, self.task_starts.get(&task)) {
            (Some(stage_start), Some(&task_start)) => between(stage_start, task_start),
            _ => Duration::ZERO,
        }
    }

    /// Sums each task's attempts that had one of the `outcomes`. The task that lost the most time comes first.
    pub fn waste(&self, outcomes: &[Outcome]) -> Vec<Waste> {
        let mut by_task: BTreeMap<u32, Waste> = BTreeMap::new();
        for attempt in self.attempts.iter().filter(|attempt| outcomes.contains(&attempt.outcome)) {
            let waste =
                by_task.entry(attempt.task).or_insert(Waste { task: attempt.task, ..Waste::default() });
            waste.attempts += 1;
            waste.time += attempt.duration(attempt.start);
        }
        let mut waste: Vec<_> = by_task.into_values().collect();
        waste.sort_by_key(|waste| std::cmp::Reverse(waste.time));
        waste
    }

    /// Returns `None` if the profile lacks some of the stage's failed attempts.
    pub fn failed_tasks(&self) -> Option<Vec<Waste>> {
        let failed = self.waste(&[Outcome::Failed]);
        let known: usize = failed.iter().map(|waste| waste.attempts).sum();
        if known >= self.status.tasks.failed as usize { Some(failed) } else { None }
    }

    /// Whether the profile has an attempt for each of the stage's finished tasks.
    pub fn has_all_tasks(&self) -> bool {
        self.finished.len() >= self.status.tasks.finished as usize
    }
}

/// Among attempts that still run, the one that began first counts as the last to end.
fn last_to_end<'a>(attempts: impl Iterator<Item = &'a Attempt>, now: Timestamp) -> Option<&'a Attempt> {
    // A speculative attempt that lost its race holds nothing up, however long it takes to stop.
    let needed = attempts.filter(|attempt| attempt.outcome != Outcome::Stopped);
    needed.max_by_key(|attempt| (attempt.end.unwrap_or(now), attempt.duration(now)))
}

/// How a measure, such as the duration, is spread over a stage's tasks.
#[derive(Clone, Copy)]
pub struct Quartiles {
    pub min: u64,
    pub lower: u64,
    pub median: u64,
    pub upper: u64,
    pub max: u64,
}

impl Quartiles {
    pub fn in_order(self) -> [u64; 5] {
        [self.min, self.lower, self.median, self.upper, self.max]
    }
}

/// One stretch of the critical path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leg {
    pub step: Step,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    StartUp,
    /// A stage's leg starts where the leg before it ends, so it includes any wait for a slot.
    Stage(StageId),
    Ending,
}

impl<'a> Analysis<'a> {
    pub fn new(record: &'a Record, profile: &'a Profile, now: Timestamp) -> Self {
        let now = record.status.ended_at.unwrap_or(now);
        let mut by_stage: HashMap<&str, Vec<&Attempt>> = HashMap::new();
        for attempt in profile.attempts.values() {
            by_stage.entry(&attempt.stage).or_default().push(attempt);
        }
        let mut starts = HashMap::new();
        for logged in record.events.since(0) {
            if let Event::Stage { stage, state: StageState::Running, .. } = &logged.event {
                starts.entry(stage).or_insert(logged.time);
            }
        }
        let mut stages = Vec::new();
        for (status, pace) in record.status.stages.iter().zip(record.paces(now)) {
            let attempts = by_stage.remove(status.name.as_str()).unwrap_or_default();
            stages.push(StageAnalysis::new(status, pace, attempts, starts.get(&status.name).copied(), now));
        }
        // The trace has the first failures, and the record the latest.
        let is_traced = |failure: &Failure| profile.failures.iter().any(|traced| traced.is_same_as(failure));
        let latest = record.status.failures.iter().filter(|failure| !is_traced(failure));
        let failures = profile.failures.iter().chain(latest).collect();
        let mut analysis = Self { record, profile, now, stages, failures, critical_path: Vec::new() };
        analysis.critical_path = analysis.find_critical_path();
        analysis
    }

    pub fn total(&self) -> Duration {
        self.record.status.duration(self.now)
    }

    /// The time from the submission to the first task's start, or all of it if the job has never run.
    pub fn queued(&self) -> Option<Duration> {
        if let Some(Leg { step: Step::StartUp, time }) = self.critical_path.first() {
            return Some(*time);
        }
        let has_begun = |stage: &StageAnalysis<'_>| {
            let tasks = stage.status.tasks;
            tasks.running + tasks.finished + tasks.failed > 0
        };
        if !self.stages.iter().any(has_begun) { Some(self.total()) } else { None }
    }

    /// An attempt with no recorded end counts as stopped once the job has ended.
    pub fn outcome(&self, attempt: &Attempt) -> Outcome {
        if attempt.end.is_none() && self.record.has_ended() { Outcome::Stopped } else { attempt.outcome }
    }

    /// The stages on the critical path, in order.
    pub fn critical_stages(&self) -> impl Iterator<Item = &StageAnalysis<'a>> {
        self.critical_path.iter().filter_map(|leg| match leg.step {
            Step::Stage(id) => Some(&self.stages[id]),
            Step::StartUp | Step::Ending => None,
        })
    }

    fn find_critical_path(&self) -> Vec<Leg> {
        let Some(first_start) = self.profile.attempts.values().map(|attempt| attempt.start).min() else {
            return Vec::new();
        };
        let mut step_ends = vec![(first_start, Step::StartUp)];
        for (end, id) in self.critical_stage_ends() {
            step_ends.push((end, Step::Stage(id)));
        }
        if let Some(end) = self.record.status.ended_at {
            step_ends.push((end, Step::Ending));
        }

        let mut legs = Vec::new();
        let mut reached = self.record.status.submitted_at;
        for (end, step) in step_ends {
            legs.push(Leg { step, time: between(reached, end) });
            reached = reached.max(end);
        }
        legs
    }

    /// Walks back from the stage that ended last, each time to the parent that ended last. Returns the earliest first.
    fn critical_stage_ends(&self) -> Vec<(Timestamp, StageId)> {
        let end_of = |id: StageId| Some((self.stages.get(id)?.end?, id));
        let mut chain = Vec::new();
        let mut next = (0..self.stages.len()).filter_map(end_of).max();
        // The bound keeps a damaged record, whose parents form a cycle, from hanging the page.
        while let Some((end, id)) = next
            && chain.len() < self.stages.len()
        {
            chain.push((end, id));
            next = self.stages[id].status.parents.iter().copied().filter_map(end_of).max();
        }
        chain.reverse();
        chain
    }

    /// Measures the stage's finished tasks. Returns `None` if there are none.
    pub fn quartiles(
        &self,
        stage: &StageAnalysis<'_>,
        measure: impl Fn(&Attempt) -> u64,
    ) -> Option<Quartiles> {
        let all = stage.finished.iter().map(|attempt| measure(attempt));
        let min = all.clone().min()?;
        let max = all.clone().max()?;
        // The profile also keeps attempts because they stand out, and those would bias the quartiles.
        let drawn = stage.finished.iter().filter(|attempt| self.profile.is_drawn(attempt));
        let mut sample: Vec<_> = drawn.map(|attempt| measure(attempt)).collect();
        if sample.is_empty() {
            sample.extend(all);
        }
        sample.sort_unstable();
        let quartile = |quarters: usize| sample[(sample.len() * quarters).div_ceil(4) - 1];
        Some(Quartiles { min, lower: quartile(1), median: quartile(2), upper: quartile(3), max })
    }
}

/// An attempt that has not ended counts as zero.
pub fn duration_micros(attempt: &Attempt) -> u64 {
    attempt.duration(attempt.start).as_micros() as u64
}
