//! An attached job's progress on stderr: bars on a terminal, plain lines elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use launcher_model::{Event, Pace, Problem, Record, StageState, StageStatus, Wait};

use crate::output::note;
use crate::report;

/// With more stages than this, only those under way get a bar.
const MAX_BARS: usize = 20;
/// Without a terminal, running stages get a line this often, and less often as the job goes on.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub struct Progress {
    bars: Option<Bars>,
    /// `next_event` counts within this run.
    run: String,
    next_event: u64,
    reason: Option<String>,
    /// Whether the user has been warned, since the last record came, that the cluster cannot be reached.
    is_unreachable: bool,
    started: Instant,
    /// When the running stages last got their lines.
    lines_at: Instant,
}

struct Bars {
    all: MultiProgress,
    headline: ProgressBar,
    stages: Vec<ProgressBar>,
}

impl Progress {
    pub fn new() -> Self {
        Self { bars: Bars::on_terminal(), ..Self::without_bars() }
    }

    pub fn without_bars() -> Self {
        Self {
            bars: None,
            run: String::new(),
            next_event: 0,
            reason: None,
            is_unreachable: false,
            started: Instant::now(),
            lines_at: Instant::now(),
        }
    }

    pub fn has_bars(&self) -> bool {
        self.bars.is_some()
    }

    pub fn show(&mut self, record: &Record) {
        self.is_unreachable = false;
        if self.run != record.run {
            self.run.clone_from(&record.run);
            self.next_event = 0;
        }
        self.show_events(record);
        self.show_reason(record);
        self.show_stages(record);
    }

    fn show_events(&mut self, record: &Record) {
        for stamped in record.events.since(self.next_event) {
            let is_wanted = match &stamped.event {
                Event::Job { .. }
                | Event::Waiting { .. }
                | Event::Stage { state: StageState::Waiting, .. } => false,
                Event::Stage { .. } => self.bars.is_none(),
                _ => true,
            };
            if is_wanted && let Some(line) = report::event(&stamped.event) {
                self.print_line(&line);
            }
        }
        self.next_event = record.events.next_seq();
    }

    /// Says why the job waits, whenever that changes.
    fn show_reason(&mut self, record: &Record) {
        let reason = if record.has_ended() { None } else { record.status.reason.clone() };
        if reason == self.reason {
            return;
        }
        // The headline is cut to the terminal's width, so an unusual reason gets a line of its own too.
        let is_routine = record.wait.as_ref().is_some_and(Wait::is_routine);
        if let Some(reason) = &reason
            && (self.bars.is_none() || !is_routine)
        {
            self.print_line(reason);
        }
        self.reason = reason;
    }

    fn show_stages(&mut self, record: &Record) {
        let stages: Vec<_> = record.status.stages.iter().zip(record.paces(Timestamp::now())).collect();
        if let Some(bars) = &mut self.bars {
            bars.headline.set_message(self.reason.clone().unwrap_or_else(|| "running".to_owned()));
            bars.draw(&stages);
        } else if self.lines_at.elapsed() >= LINE_INTERVAL.max(self.started.elapsed() / 20) {
            self.lines_at = Instant::now();
            let running = stages.iter().filter(|(stage, _)| stage.state == StageState::Running);
            for (stage, pace) in running.take(MAX_BARS) {
                note(format!("stage {}: {}", stage.name, describe(stage, pace)));
            }
        }
    }

    /// Warns once for each outage.
    pub fn warn_unreachable(&mut self, problem: &Problem) {
        if !self.is_unreachable {
            self.is_unreachable = true;
            self.print_line(&format!("warning: {}; still trying", problem.message));
        }
    }

    fn print_line(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.all.suspend(|| note(line)),
            None => note(line),
        }
    }
}

impl Bars {
    /// Returns `None` if stderr is not a terminal that can show bars.
    fn on_terminal() -> Option<Self> {
        if !std::io::stderr().is_terminal() {
            return None;
        }
        let all = MultiProgress::new();
        if all.is_hidden() {
            return None;
        }
        let headline =
            all.add(ProgressBar::new_spinner().with_style(style("{spinner} {elapsed} {wide_msg}")));
        headline.enable_steady_tick(Duration::from_millis(100));
        Some(Self { all, headline, stages: Vec::new() })
    }

    fn draw(&mut self, stages: &[(&StageStatus, Pace)]) {
        let is_under_way =
            |stage: &StageStatus| !matches!(stage.state, StageState::Waiting | StageState::Finished);
        let shown: Vec<_> = stages
            .iter()
            .filter(|(stage, _)| stages.len() <= MAX_BARS || is_under_way(stage))
            .take(MAX_BARS)
            .collect();
        let width = shown.iter().map(|(stage, _)| stage.name.chars().count()).max().unwrap_or(0);
        for surplus in self.stages.drain(shown.len().min(self.stages.len())..) {
            surplus.finish_and_clear();
        }
        let new_bar =
            || self.all.add(ProgressBar::new(1).with_style(style("{prefix} [{bar:20}] {wide_msg}")));
        self.stages.resize_with(shown.len(), new_bar);
        for (bar, (stage, pace)) in self.stages.iter().zip(shown) {
            let tasks = stage.tasks;
            bar.set_length(tasks.total.max(1).into());
            bar.set_position(tasks.finished.into());
            bar.set_prefix(format!("{:width$}", stage.name));
            bar.set_message(describe(stage, pace));
        }
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.headline.finish_and_clear();
        self.stages.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn describe(stage: &StageStatus, pace: &Pace) -> String {
    let tasks = stage.tasks;
    let total = stage.size().map_or("?".to_owned(), |total| total.to_string());
    let mut parts = vec![format!("{}/{total} {}", tasks.finished, stage.state)];
    parts.extend(tasks.activity());
    if stage.state == StageState::Running {
        parts.extend(pace.outlook());
    }
    parts.join(", ")
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("our own templates are valid").progress_chars("=> ")
}
