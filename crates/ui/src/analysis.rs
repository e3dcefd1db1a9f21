//! A job's attempts by stage, and its critical path.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use launcher_history::{Attempt, Outcome, Profile};
use launcher_model::{Pace, Record, StageId, StageStatus, between};

pub struct Analysis<'a> {
    pub record: &'a Record,
    pub profile: &'a Profile,
    /// The job's end, or the present.
    pub now: Timestamp,
    pub stages: Vec<Stage<'a>>,
    /// From the submission to `now`, without a gap. Empty if no attempt is known.
    pub critical_path: Vec<Leg>,
}

pub struct Stage<'a> {
    pub status: &'a StageStatus,
    pub pace: Pace,
    /// With its helpers'.
    pub attempts: Vec<&'a Attempt>,
    /// The last successful attempt of each task.
    pub finished: Vec<&'a Attempt>,
    /// Of the last attempt that was needed.
    pub end: Option<Timestamp>,
    /// The attempt that held the stage up.
    pub last: Option<&'a Attempt>,
}

impl Stage<'_> {
    /// Whether the profile has each of its finished tasks.
    pub fn is_whole(&self) -> bool {
        self.finished.len() >= self.status.tasks.finished as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leg {
    pub step: Step,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    StartUp,
    /// From the end of the leg before, so with any wait for a slot.
    Stage(StageId),
    Ending,
}

impl<'a> Analysis<'a> {
    pub fn new(record: &'a Record, profile: &'a Profile, now: Timestamp) -> Self {
        let now = record.status.ended_at.unwrap_or(now);
        let mut by_stage: HashMap<&str, Vec<&Attempt>> = HashMap::new();
        profile
            .attempts
            .values()
            .for_each(|attempt| by_stage.entry(&attempt.stage).or_default().push(attempt));
        let stage = |(status, pace): (&'a StageStatus, Pace)| {
            let attempts = by_stage.remove(status.name.as_str()).unwrap_or_default();
            let successes = attempts.iter().filter(|it| it.outcome == Outcome::Succeeded && !it.helper);
            let finished: BTreeMap<_, _> = successes.map(|&attempt| (attempt.task, attempt)).collect();
            // A twin that lost the race holds nothing up, however long it takes to stop.
            let needed = attempts.iter().copied().filter(|attempt| attempt.outcome != Outcome::Stopped);
            let end = |attempt: &&Attempt| attempt.end.unwrap_or(now);
            // Of those that still run, the one that began first.
            let lateness = |attempt: &&Attempt| (end(attempt), attempt.duration(now));
            // A helper comes after the stage's own tasks, and is mostly brief.
            let lasts = [false, true]
                .map(|helper| needed.clone().filter(|it| it.helper == helper).max_by_key(lateness));
            let last = lasts.into_iter().flatten().max_by_key(|attempt| attempt.duration(now));
            let end = lasts.iter().flatten().map(end).max();
            Stage { status, pace, finished: finished.into_values().collect(), end, last, attempts }
        };
        let stages = record.status.stages.iter().zip(record.paces(now)).map(stage).collect();
        let mut analysis = Self { record, profile, now, stages, critical_path: Vec::new() };
        analysis.critical_path = analysis.find_critical_path();
        analysis
    }

    pub fn total(&self) -> Duration {
        self.record.status.duration(self.now)
    }

    /// The end of a job stops what still runs.
    pub fn outcome(&self, attempt: &Attempt) -> Outcome {
        if attempt.end.is_none() && self.record.has_ended() { Outcome::Stopped } else { attempt.outcome }
    }

    /// The stages on the critical path, in order.
    pub fn critical_stages(&self) -> impl Iterator<Item = &Stage<'a>> {
        self.critical_path
            .iter()
            .filter_map(|leg| if let Step::Stage(id) = leg.step { Some(&self.stages[id]) } else { None })
    }

    /// Back from the stage that ended last, each time to the parent that ended last.
    fn find_critical_path(&self) -> Vec<Leg> {
        let ending = |id: StageId| Some((self.stages.get(id)?.end?, id));
        let last = (0..self.stages.len()).filter_map(ending).max();
        let before = |&(_, id): &(Timestamp, StageId)| {
            self.stages[id].status.parents.iter().copied().filter_map(ending).max()
        };
        let chain: Vec<_> = std::iter::successors(last, before).take(self.stages.len()).collect();
        let Some(first_start) = self.profile.attempts.values().map(|attempt| attempt.start).min() else {
            return Vec::new();
        };

        let stages = chain.into_iter().rev().map(|(end, id)| (end, Step::Stage(id)));
        let ending = self.record.status.ended_at.map(|end| (end, Step::Ending));
        let mut reached = self.record.status.submitted_at;
        let leg = |(end, step): (Timestamp, Step)| {
            let time = between(reached, end);
            reached = reached.max(end);
            Leg { step, time }
        };
        [(first_start, Step::StartUp)].into_iter().chain(stages).chain(ending).map(leg).collect()
    }

    /// Of a measure over the stage's finished tasks: the least, the quartiles and the most.
    pub fn spread(&self, stage: &Stage<'_>, measure: impl Fn(&Attempt) -> u64) -> Option<[u64; 5]> {
        let all = stage.finished.iter().map(|attempt| measure(attempt));
        let (least, most) = (all.clone().min()?, all.clone().max()?);
        let mut drawn: Vec<_> =
            stage.finished.iter().filter(|it| self.profile.is_drawn(it)).map(|it| measure(it)).collect();
        if drawn.is_empty() {
            drawn.extend(all);
        }
        drawn.sort_unstable();
        let [lower, median, upper] =
            [1, 2, 3].map(|quarters| drawn[(drawn.len() * quarters).div_ceil(4) - 1]);
        Some([least, lower, median, upper, most])
    }
}

pub fn micros(attempt: &Attempt) -> u64 {
    attempt.duration(attempt.start).as_micros() as u64
}
