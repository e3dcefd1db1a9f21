//! Explains in words why a job took the time that it did.

use std::cmp::Reverse;
use std::time::Duration;

use launcher_history::{Attempt, Outcome};
use launcher_model::{Event, Exchange, Failure, JobState, StageState, between, text};

use crate::analysis::{Analysis, Leg, StageAnalysis, Step, Waste, duration_micros};

/// A task counts as slow if it takes this many times as long as the median task.
const SLOW_FACTOR: f64 = 2.5;
/// A slow task is not reported if it costs less time than this.
const NOTICEABLE_DELAY: Duration = Duration::from_millis(500);
/// A slow task is put down to its input if it read this many times as much as the median task.
const LARGE_INPUT_FACTOR: f64 = 2.0;
/// More findings of one kind would be noise.
const MAX_PER_KIND: usize = 3;
const MAX_NAMED_RERUNS: usize = 5;

#[derive(Debug, PartialEq)]
pub struct Finding {
    pub kind: &'static str,
    pub text: String,
}

pub fn all(analysis: &Analysis<'_>) -> Vec<Finding> {
    let mut longest_first: Vec<_> = analysis.stages.iter().collect();
    longest_first.sort_by_key(|stage| Reverse(stage.pace.time));

    let mut findings = Vec::new();
    if let Some(text) = critical_path(analysis) {
        findings.push(Finding { kind: "Critical path", text });
    }
    for text in longest_first.iter().filter_map(|stage| skew(analysis, stage)).take(MAX_PER_KIND) {
        findings.push(Finding { kind: "Skew", text });
    }
    for text in longest_first.iter().filter_map(|stage| spill(stage)).take(MAX_PER_KIND) {
        findings.push(Finding { kind: "Spill", text });
    }
    if let Some(text) = retries(analysis) {
        findings.push(Finding { kind: "Retries", text });
    }
    if let Some(text) = faults(analysis) {
        findings.push(Finding { kind: "Faults", text });
    }
    findings
}

fn critical_path(analysis: &Analysis<'_>) -> Option<String> {
    let Leg { step, time } = *analysis.critical_path.iter().max_by_key(|leg| leg.time)?;
    let total_seconds = analysis.total().max(time).as_secs_f64().max(f64::MIN_POSITIVE);
    let percent = 100.0 * time.as_secs_f64() / total_seconds;
    let so_far = if analysis.record.has_ended() { "" } else { " so far" };
    let share = format!("{}, {percent:.0}% of the job's time{so_far}", text::duration(time));
    Some(match step {
        Step::StartUp => format!("Start-up took {share}.{}", start_up(analysis, time).unwrap_or_default()),
        Step::Stage(id) => {
            let stage = &analysis.stages[id];
            let cause = bottleneck(analysis, stage, time).unwrap_or_default();
            format!("Stage `{}` took {share}.{cause}", stage.status.name)
        }
        Step::Ending if analysis.record.status.state == JobState::Finished => {
            format!("Committing the output, or bringing it to the client, took {share}.")
        }
        Step::Ending => format!("After its last task the job went on for {share}."),
    })
}

fn start_up(analysis: &Analysis<'_>, time: Duration) -> Option<String> {
    let submitted = analysis.record.status.submitted_at;
    let until_job_manager = between(submitted, *analysis.profile.job_managers.get(&1)?);
    let mut explanation = format!(" The JobManager was up after {}.", text::duration(until_job_manager));

    // A wait lasts until the next event.
    let events = analysis.record.events.since(0);
    let mut waits = Vec::new();
    for [current, next] in events.array_windows() {
        if let Event::Waiting { reason } = &current.event
            && between(submitted, current.time) < time
        {
            waits.push((between(current.time, next.time), reason));
        }
    }
    if let Some((lasted, reason)) = waits.into_iter().max()
        && lasted > time / 3
    {
        explanation += &format!(" The longest wait: {reason}.");
    }
    Some(explanation)
}

fn bottleneck(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>, time: Duration) -> Option<String> {
    if stage.status.state == StageState::Canceled {
        return Some(" It was stopped before it could finish.".to_owned());
    }
    let last = stage.critical_attempt?;
    if stage.status.state == StageState::Failed {
        let task = analysis.record.fatal_failure().map_or(last.task, |failure| failure.task);
        return Some(format!(" It ended when task {task} failed."));
    }
    let preparing = Duration::from_millis(stage.attempts.iter().map(|attempt| attempt.preparing_ms).max()?);
    if preparing > time / 2 {
        let preparing = text::duration(preparing);
        return Some(format!(
            " A task spent {preparing} before its work began, on `setup` or on fetching its input."
        ));
    }
    if let Some(&waste) = stage.waste(&[Outcome::Failed, Outcome::Lost]).first()
        && waste.time > time / 4
    {
        return Some(describe_waste(analysis, stage, waste));
    }
    // Advice on speed would distract from why the job did not finish.
    let takes_advice = !matches!(analysis.record.status.state, JobState::Failed | JobState::Canceled);
    let tasks = stage.status.tasks.total as usize;
    let slots = most_at_once(analysis, stage);
    let longest = stage.attempts.iter().map(|attempt| attempt.duration(analysis.now)).max()?;
    if takes_advice && tasks == 1 {
        return Some(" It has a single task; a higher `parallelism` would share out the work.".to_owned());
    }
    if takes_advice && stage.has_all_tasks() && tasks >= 2 * slots && longest < time / 2 {
        let tasks = text::number(tasks as u64);
        return Some(format!(
            " Its {tasks} tasks ran at most {slots} at a time; more TaskManagers or slots would shorten it."
        ));
    }
    let verb = if last.end.is_some() { "ended last, after" } else { "has run for" };
    let whose = if last.helper { "The launcher's own pass over its output, in task" } else { "Task" };
    Some(format!(" {whose} {} {verb} {}.", last.task, text::duration(last.duration(analysis.now))))
}

fn describe_waste(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>, waste: Waste) -> String {
    let is_its_own = |failure: &&&Failure| failure.stage == stage.status.name && failure.task == waste.task;
    let cause = match analysis.failures.iter().rfind(is_its_own) {
        Some(failure) => format!(": it {}", failure.cause),
        None => String::new(),
    };
    let attempts = text::count(waste.attempts, "attempt");
    format!(
        " Task {} lost {} in {attempts} that did not succeed{cause}.",
        waste.task,
        text::duration(waste.time)
    )
}

/// The largest number of the stage's attempts that ran at the same time. It is at least 1.
fn most_at_once(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> usize {
    let mut changes = Vec::new();
    for attempt in &stage.attempts {
        changes.push((attempt.start, 1));
        changes.push((attempt.end.unwrap_or(analysis.now), -1));
    }
    changes.sort_unstable();
    let mut running: isize = 0;
    let mut most = 1;
    for (_, change) in changes {
        running += change;
        most = most.max(running);
    }
    most as usize
}

/// A task that worked much longer than the median task of its stage.
pub struct Straggler<'a> {
    pub attempt: &'a Attempt,
    work: Duration,
    median: Duration,
}

pub fn straggler<'a>(analysis: &Analysis<'a>, stage: &StageAnalysis<'a>) -> Option<Straggler<'a>> {
    // The time that a task waits for `setup` says nothing about its share of the work.
    let work = |attempt: &Attempt| {
        attempt.duration(analysis.now).saturating_sub(Duration::from_millis(attempt.preparing_ms))
    };
    let work_micros =
        |attempt: &Attempt| duration_micros(attempt).saturating_sub(attempt.preparing_ms * 1_000);
    let median = Duration::from_micros(analysis.quartiles(stage, work_micros)?.median);
    let running = stage
        .attempts
        .iter()
        .filter(|attempt| analysis.outcome(attempt) == Outcome::Running && !attempt.helper);
    let slowest = *stage.finished.iter().chain(running).max_by_key(|attempt| work(attempt))?;
    let cost = work(slowest).saturating_sub(median);
    if work(slowest) < median.mul_f64(SLOW_FACTOR) || cost < NOTICEABLE_DELAY.max(stage.pace.time / 10) {
        return None;
    }
    Some(Straggler { attempt: slowest, work: work(slowest), median })
}

fn skew(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> Option<String> {
    let Straggler { attempt: slowest, work, median } = straggler(analysis, stage)?;
    let verb = if slowest.end.is_some() { "worked for" } else { "has worked for" };
    let fact = format!(
        "In stage `{}`, task {} {verb} {}, and the median task for {}.",
        stage.status.name,
        slowest.task,
        text::duration(work),
        text::duration(median)
    );
    match cause_of_skew(analysis, stage, slowest) {
        Some(cause) => Some(format!("{fact} {cause}")),
        None => Some(fact),
    }
}

fn cause_of_skew(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>, slowest: &Attempt) -> Option<String> {
    let read = slowest.usage.bytes_in;
    let usual = analysis.quartiles(stage, |attempt| attempt.usage.bytes_in)?.median;
    let input = slowest.input.as_ref().map(|input| format!("Its input is `{}`.", input.replace('`', "'")));
    if slowest.end.is_none() {
        return input;
    }
    if read == 0 || (read as f64) < usual as f64 * LARGE_INPUT_FACTOR {
        let place = &slowest.task_manager;
        let mut cause =
            format!("The amount that it read does not explain that, so look at its work, or at `{place}`.");
        if let Some(input) = input {
            cause += &format!(" {input}");
        }
        return Some(cause);
    }
    let mut incoming = analysis.profile.edges.iter().filter(|edge| edge.to == stage.status.name);
    let keyed_edge = incoming.find(|edge| matches!(edge.exchange, Exchange::Hash | Exchange::Range));
    let remedy = if let Some(edge) = keyed_edge {
        format!(
            "A few keys hold most of the records: `combine` them in stage `{}`, or choose a finer key.",
            edge.from
        )
    } else if let Some(input) = input {
        format!("{input} Cut it into smaller files; a compressed one is never split.")
    } else {
        "Even out its parent's output with `rebalance`.".to_owned()
    };
    Some(format!("It read {}, and the median task {}. {remedy}", text::size(read), text::size(usual)))
}

fn spill(stage: &StageAnalysis<'_>) -> Option<String> {
    if stage.pace.usage.bytes_spilled == 0 {
        return None;
    }
    let spilled = text::size(stage.pace.usage.bytes_spilled);
    Some(format!(
        "Stage `{}` sorted {spilled} on disk. More tasks, or more `taskmanager.memory.process.size`, would keep that in memory.",
        stage.status.name
    ))
}

fn retries(analysis: &Analysis<'_>) -> Option<String> {
    let failed: u32 = analysis.stages.iter().map(|stage| stage.status.tasks.failed).sum();
    if failed == 0 {
        return None;
    }
    let attempts = text::count(failed as usize, "attempt");
    let mut tasks = Vec::new();
    for stage in &analysis.stages {
        let Some(wasted) = stage.failed_tasks() else {
            let worst = analysis.stages.iter().max_by_key(|stage| stage.status.tasks.failed)?.status;
            return Some(format!(
                "{attempts} failed, {} of them in stage `{}`.",
                worst.tasks.failed, worst.name
            ));
        };
        tasks.extend(wasted.into_iter().map(|waste| (&stage.status.name, waste)));
    }
    let (stage, worst) = tasks.iter().max_by_key(|(_, waste)| waste.time)?;
    let worst_task = format!("Task {} of stage `{stage}`", worst.task);
    let time = text::duration(tasks.iter().map(|(_, waste)| waste.time).sum());
    Some(match tasks.len() {
        1 => format!("{worst_task} failed in {attempts}, which took {time}."),
        count => format!(
            "{count} tasks failed in {attempts}, which took {time}. {worst_task} lost the most, {}.",
            text::duration(worst.time)
        ),
    })
}

fn faults(analysis: &Analysis<'_>) -> Option<String> {
    let faults = [lost_task_managers(analysis), reruns(analysis), takeovers(analysis)];
    let sentences: Vec<_> = faults.into_iter().flatten().collect();
    if sentences.is_empty() { None } else { Some(sentences.join(" ")) }
}

fn lost_task_managers(analysis: &Analysis<'_>) -> Option<String> {
    let task_managers = analysis.profile.task_managers.values();
    let lost: Vec<_> = task_managers
        .filter(|task_manager| task_manager.end.is_some() && task_manager.lost.is_some())
        .collect();
    let last = lost.iter().max_by_key(|task_manager| (task_manager.end, &task_manager.name))?;
    let name = &last.name;
    let cause = last.lost.as_ref()?;
    Some(match lost.len() {
        1 => format!("`{name}` was lost: {cause}."),
        count => format!("{count} TaskManagers were lost, last `{name}`: {cause}."),
    })
}

fn reruns(analysis: &Analysis<'_>) -> Option<String> {
    let rerun = analysis.stages.iter().filter(|stage| stage.status.attempt > 0);
    let names: Vec<_> =
        rerun.take(MAX_NAMED_RERUNS).map(|stage| format!("`{}`", stage.status.name)).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!("Work had to be done again in {}.", names.join(", ")))
}

fn takeovers(analysis: &Analysis<'_>) -> Option<String> {
    let events = analysis.record.events.since(0);
    let count =
        events.iter().filter(|logged| matches!(logged.event, Event::JobManager { epoch: 2.. })).count();
    if count == 0 {
        return None;
    }
    Some(format!("A new JobManager took over {}.", text::count(count, "time")))
}

#[cfg(test)]
mod tests;
