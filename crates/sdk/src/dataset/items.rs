//! Working item by item: fanning out, and saying what becomes of a task that fails.

use std::fmt::Debug;
use std::time::Duration;

use super::Dataset;
use crate::codec::{self, Data, Encoder};
use crate::graph::{Exchange, Origin, Step, Tolerance};

/// An item's name is cut to this length.
const NAME_CHARS: usize = 200;

impl<T: Data + Debug> Dataset<T> {
    /// Begins a stage that has a task for each `batch` of the records, however many there turn out to be.
    ///
    /// Each record is an *item*: errors name it by its `Debug` form, and [`tolerate`](Self::tolerate) can leave it out.
    #[track_caller]
    pub fn fan_out(&self, batch: u32) -> Self {
        let step = Step::here("fan_out");
        // Only one stage can give another its items.
        let parents = self.in_one_stage(step).close(step, |mut records, output| {
            let mut encoder = Encoder::default();
            records.try_for_each(|record| {
                let name: String = format!("{record:?}").chars().take(NAME_CHARS).collect();
                encoder.bytes(name.as_bytes()).end_key().value(&record)?.end_line(output)
            })
        });
        Self::new(&self.context, Origin::Stages(parents, Exchange::Items { batch }), step, codec::values)
    }
}

impl<T: 'static> Dataset<T> {
    /// Lets the job go on without so many of the stage's items, once they have used up their retries.
    /// [`Context::skipped`](crate::Context::skipped) lists them.
    ///
    /// The items are the records of [`fan_out`](Self::fan_out), or the files or splits that the stage reads. In any other
    /// stage each task is one item, and is left out with all of its records.
    pub fn tolerate(&self, items: u32) -> Self {
        self.with_description(|stage| stage.tolerance = Some(Tolerance::Items(items)))
    }

    /// Like [`tolerate`](Self::tolerate), for a share of the items.
    pub fn tolerate_percent(&self, percent: f64) -> Self {
        self.with_description(|stage| stage.tolerance = Some(Tolerance::Percent(percent)))
    }

    /// Sets the pause before the first retry of a task of the stage. It doubles for each further one.
    pub fn backoff(&self, first: Duration) -> Self {
        self.with_option("backoff", format!("{} ms", first.as_millis()))
    }

    /// Lets no more than so many of the stage's tasks run at once.
    pub fn concurrency(&self, tasks: u32) -> Self {
        self.with_option("concurrency", tasks)
    }

    /// A task that outgrows the memory of its [`resources`](Self::resources) runs again with twice as much, up to
    /// `size`, such as `8 GiB`.
    pub fn max_memory(&self, size: &str) -> Self {
        self.with_description(|stage| {
            stage.options.entry("resources").or_insert(serde_json::Value::Null)["max-memory"] = size.into();
        })
    }
}
