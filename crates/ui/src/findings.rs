//! Why a job took the time that it did, in words.

use std::cmp::Reverse;
use std::time::Duration;

use launcher_history::{Attempt, Outcome};
use launcher_model::{Event, Exchange, JobState, between, text};

use crate::analysis::{Analysis, Leg, Stage, Step, micros};

/// A task stands out at so many times the median task's duration, if that costs at least `NOTICEABLE`.
const SLOW: f64 = 2.5;
const NOTICEABLE: Duration = Duration::from_millis(500);
/// Its input explains that at so many times the median.
const LARGE: f64 = 2.0;
/// Of each kind, the rest would be noise.
const MOST_OF_A_KIND: usize = 3;

#[derive(Debug, PartialEq)]
pub struct Finding {
    pub kind: &'static str,
    pub text: String,
}

pub fn all(analysis: &Analysis<'_>) -> Vec<Finding> {
    let mut longest: Vec<_> = analysis.stages.iter().collect();
    longest.sort_by_key(|stage| Reverse(stage.pace.time));
    let per_stage = |kind, find: fn(&Analysis<'_>, &Stage<'_>) -> Option<String>| {
        let found = longest.iter().filter_map(move |stage| find(analysis, stage));
        found.take(MOST_OF_A_KIND).map(move |text| Finding { kind, text })
    };
    let once = |kind, text: Option<String>| text.map(|text| Finding { kind, text });
    (once("Critical path", critical_path(analysis)).into_iter())
        .chain(per_stage("Skew", skew))
        .chain(per_stage("Spill", spill))
        .chain(once("Retries", retries(analysis)))
        .chain(once("Faults", faults(analysis)))
        .collect()
}

fn critical_path(analysis: &Analysis<'_>) -> Option<String> {
    let Leg { step, time } = *analysis.critical_path.iter().max_by_key(|leg| leg.time)?;
    let percent =
        100.0 * time.as_secs_f64() / analysis.total().max(time).as_secs_f64().max(f64::MIN_POSITIVE);
    let so_far = if analysis.record.has_ended() { "" } else { " so far" };
    let share = format!("{}, {percent:.0}% of the job's time{so_far}", text::duration(time));
    Some(match step {
        Step::StartUp => format!("Start-up took {share}.{}", start_up(analysis, time).unwrap_or_default()),
        Step::Stage(id) => {
            let stage = &analysis.stages[id];
            format!(
                "Stage `{}` took {share}.{}",
                stage.status.name,
                bottleneck(analysis, stage, time).unwrap_or_default()
            )
        }
        Step::Ending if analysis.record.status.state == JobState::Finished => {
            format!("Committing the output, or bringing it to the client, took {share}.")
        }
        Step::Ending => format!("After its last task the job went on for {share}."),
    })
}

fn start_up(analysis: &Analysis<'_>, time: Duration) -> Option<String> {
    let submitted = analysis.record.status.submitted_at;
    let claimed = between(submitted, *analysis.profile.job_managers.get(&1)?);
    let events = analysis.record.events.since(0);
    let waits =
        events.windows(2).filter(|pair| between(submitted, pair[0].time) < time).filter_map(
            |pair| match &pair[0].event {
                Event::Waiting { reason } => Some((between(pair[0].time, pair[1].time), reason)),
                _ => None,
            },
        );
    let wait = waits
        .max()
        .filter(|(lasted, _)| *lasted > time / 3)
        .map(|(_, reason)| format!(" The longest wait: {reason}."));
    Some(format!(" The JobManager was up after {}.{}", text::duration(claimed), wait.unwrap_or_default()))
}

fn bottleneck(analysis: &Analysis<'_>, stage: &Stage<'_>, time: Duration) -> Option<String> {
    let last = stage.last?;
    let (tasks, preparing) =
        (stage.status.tasks.total as usize, stage.attempts.iter().map(|it| it.preparing_ms).max()?);
    let slots = most_at_once(analysis, stage);
    if Duration::from_millis(preparing) > time / 2 {
        let preparing = text::duration(Duration::from_millis(preparing));
        Some(format!(" A task spent {preparing} before its work began, on `setup` or on fetching its input."))
    } else if tasks == 1 {
        Some(" It has a single task; a higher `parallelism` would share out the work.".to_owned())
    } else if stage.is_whole() && tasks >= 2 * slots && last.duration(analysis.now) < time / 2 {
        let tasks = text::number(tasks as u64);
        Some(format!(
            " Its {tasks} tasks ran at most {slots} at a time; more TaskManagers or slots would shorten it."
        ))
    } else {
        let verb = if last.end.is_some() { "ended last, after" } else { "has run for" };
        let whose = if last.helper { "The launcher's own pass over its output, in task" } else { "Task" };
        Some(format!(" {whose} {} {verb} {}.", last.task, text::duration(last.duration(analysis.now))))
    }
}

fn most_at_once(analysis: &Analysis<'_>, stage: &Stage<'_>) -> usize {
    let mut changes: Vec<_> =
        stage.attempts.iter().flat_map(|it| [(it.start, 1), (it.end.unwrap_or(analysis.now), -1)]).collect();
    changes.sort_unstable();
    let running = changes.iter().scan(0_isize, |running, (_, change)| {
        *running += change;
        Some(*running)
    });
    running.max().unwrap_or(0).max(1) as usize
}

fn skew(analysis: &Analysis<'_>, stage: &Stage<'_>) -> Option<String> {
    // What a task waits for `setup` says nothing of its share.
    let work = |attempt: &Attempt| {
        attempt.duration(analysis.now).saturating_sub(Duration::from_millis(attempt.preparing_ms))
    };
    let median = Duration::from_micros(
        analysis.spread(stage, |it| micros(it).saturating_sub(it.preparing_ms * 1_000))?[2],
    );
    let running = stage.attempts.iter().filter(|it| analysis.outcome(it) == Outcome::Running && !it.helper);
    let slowest = *stage.finished.iter().chain(running).max_by_key(|attempt| work(attempt))?;
    let cost = work(slowest).saturating_sub(median);
    if work(slowest) < median.mul_f64(SLOW) || cost < NOTICEABLE.max(stage.pace.time / 10) {
        return None;
    }
    let verb = if slowest.end.is_some() { "worked for" } else { "has worked for" };
    let (name, task, took, median) =
        (&stage.status.name, slowest.task, text::duration(work(slowest)), text::duration(median));
    let fact = format!("In stage `{name}`, task {task} {verb} {took}, and the median task for {median}.");
    Some(
        format!("{fact} {}", cause_of_skew(analysis, stage, slowest).unwrap_or_default())
            .trim_end()
            .to_owned(),
    )
}

fn cause_of_skew(analysis: &Analysis<'_>, stage: &Stage<'_>, slowest: &Attempt) -> Option<String> {
    let (read, usual) =
        (slowest.usage.bytes_in, analysis.spread(stage, |attempt| attempt.usage.bytes_in)?[2]);
    let input = slowest
        .input
        .as_ref()
        .map(|input| format!(" Its input is `{}`.", input.replace('`', "'")))
        .unwrap_or_default();
    if slowest.end.is_none() {
        return Some(input.trim_start().to_owned());
    }
    if read == 0 || (read as f64) < usual as f64 * LARGE {
        let place = &slowest.task_manager;
        return Some(format!(
            "The amount that it read does not explain that, so look at its work, or at `{place}`.{input}"
        ));
    }
    let by_key = |edge: &launcher_history::Edge| matches!(edge.exchange, Exchange::Hash | Exchange::Range);
    let remedy = match analysis.profile.edges.iter().find(|edge| edge.to == stage.status.name && by_key(edge))
    {
        Some(edge) => format!(
            " A few keys hold most of the records: `combine` them in stage `{}`, or choose a finer key.",
            edge.from
        ),
        None if slowest.input.is_some() => {
            format!("{input} Cut it into smaller files; a compressed one is never split.")
        }
        None => " Even out its parent's output with `rebalance`.".to_owned(),
    };
    Some(format!("It read {}, and the median task {}.{remedy}", text::size(read), text::size(usual)))
}

fn spill(_: &Analysis<'_>, stage: &Stage<'_>) -> Option<String> {
    let spilled = text::size(Some(stage.pace.usage.bytes_spilled).filter(|&bytes| bytes > 0)?);
    Some(format!(
        "Stage `{}` sorted {spilled} on disk. More tasks, or more `taskmanager.memory.process.size`, would keep that in memory.",
        stage.status.name
    ))
}

fn retries(analysis: &Analysis<'_>) -> Option<String> {
    let failed: u32 = analysis.stages.iter().map(|stage| stage.status.tasks.failed).sum();
    let worst =
        analysis.stages.iter().max_by_key(|stage| stage.status.tasks.failed).filter(|_| failed > 0)?.status;
    let known = analysis.profile.attempts.values().filter(|attempt| attempt.outcome == Outcome::Failed);
    let wasted: Vec<_> = known.map(|attempt| attempt.duration(analysis.now)).collect();
    let cost = (wasted.len() >= failed as usize)
        .then(|| format!(", after {} of work", text::duration(wasted.iter().sum())));
    let share = if worst.tasks.failed == failed {
        String::new()
    } else {
        format!(", {} of them", worst.tasks.failed)
    };
    Some(format!(
        "{} failed{share} in stage `{}`{}.",
        text::count(failed as usize, "attempt"),
        worst.name,
        cost.unwrap_or_default()
    ))
}

fn faults(analysis: &Analysis<'_>) -> Option<String> {
    let mut lost: Vec<_> = analysis
        .profile
        .task_managers
        .values()
        .filter_map(|it| Some((it.end?, &it.name, it.lost.as_ref()?)))
        .collect();
    lost.sort();
    let reruns: Vec<_> = analysis
        .stages
        .iter()
        .filter(|it| it.status.attempt > 0)
        .map(|it| format!("`{}`", it.status.name))
        .take(5)
        .collect();
    let takeovers = analysis
        .record
        .events
        .since(0)
        .iter()
        .filter(|it| matches!(it.event, Event::JobManager { epoch: 2.. }))
        .count();
    let sentences = [
        lost.last().map(|(_, name, cause)| match lost.len() {
            1 => format!("`{name}` was lost: {cause}."),
            count => format!("{count} TaskManagers were lost, last `{name}`: {cause}."),
        }),
        (!reruns.is_empty()).then(|| format!("Work had to be done again in {}.", reruns.join(", "))),
        (takeovers > 0).then(|| format!("A new JobManager took over {}.", text::count(takeovers, "time"))),
    ];
    Some(sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests;
