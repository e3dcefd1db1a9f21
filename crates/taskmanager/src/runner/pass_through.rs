//! The runner of a stage without a command: its records pass through, or a range step works on them.

use std::io;

use async_trait::async_trait;
use launcher_model::{Command, Outcome, RangeStep};
use launcher_runtime::blocking::on_thread;
use launcher_shuffle::{read_segments, write_bounds};
use tokio_util::sync::CancellationToken;

use super::Runner;
use crate::attempt::STORING;
use crate::fetch::segments_of;
use crate::{Attempt, Feed, Output};

const PASSING: &str = "could not pass its records on";

pub struct PassThrough;

#[async_trait]
impl Runner for PassThrough {
    fn runs(&self, command: Option<&Command>) -> bool {
        command.is_none()
    }

    async fn run(
        &self,
        attempt: &Attempt,
        input: Feed,
        mut output: Output,
        cancel: &CancellationToken,
    ) -> Result<Output, Outcome> {
        let step = attempt.stage().range_step;
        if step.is_none()
            && let Some(bytes) = input.brief()
        {
            output.store(bytes).map_err(attempt.failed(STORING))?;
            return Ok(output);
        }
        let cancel = cancel.clone();
        let (passed, output) = on_thread(move || (pass_on(input, step, &mut output, &cancel), output)).await;
        match passed {
            Ok(()) => Ok(output),
            Err(error) if output.has_failed => Err(attempt.failed(PASSING)(error)),
            Err(error) => Err(attempt.failed_on_input(PASSING)(error)),
        }
    }
}

fn pass_on(
    input: Feed,
    step: Option<RangeStep>,
    output: &mut Output,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let Some(RangeStep::Bounds { ranges, buckets }) = step else { return input.write_to(output, cancel) };
    let sorter = input.sorter();
    let samples = read_segments(segments_of(input.parents.into_iter().flat_map(|parent| parent.fetched)));
    write_bounds(samples, ranges, buckets, sorter, output)
}
