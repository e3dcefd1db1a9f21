//! Saving what can be saved of a task that keeps failing: its batch is halved until only the bad items are left out.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use launcher_model::{Exchange, FailureKind, Header, Outcome, Reading, SkippedItem, TaskError};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::Bounds;
use launcher_storage::checkpoint::Checkpoint;

use super::output::Produced;
use super::pieces::GoodPiece;
use super::{Attempt, Output, STORING};

/// The items of a batch, sorted by what is known of them. An item is named by its place in the batch.
#[derive(Default)]
struct Division {
    /// The next piece to try is the last.
    untried: Vec<Range<usize>>,
    /// The pieces that have succeeded, by their end.
    good: BTreeMap<usize, GoodPiece>,
    /// Items that have failed on their own, and have retries left.
    suspects: Vec<(usize, TaskError)>,
    bad: BTreeMap<usize, TaskError>,
}

impl Division {
    fn halve(&mut self, items: Range<usize>) {
        let middle = items.start + items.len() / 2;
        self.untried.extend([middle..items.end, items.start..middle]);
    }

    fn piece_ends(&self) -> Vec<usize> {
        let mut ends: Vec<_> = self.untried.iter().map(|items| items.end).collect();
        ends.extend(self.good.keys());
        ends.extend(self.bad.keys().map(|index| index + 1));
        ends.sort_unstable();
        ends
    }
}

impl Attempt {
    /// Each piece gets all that the task takes from its parents, which is right only for a `broadcast`.
    pub(super) fn is_divisible(&self) -> bool {
        let is_shared = |exchange| matches!(exchange, Exchange::Items | Exchange::Broadcast);
        let stage = self.stage();
        // A stage that runs nothing would repeat a broadcast in each piece, and so may a program.
        let has_one_stream = stage.command.is_none() || self.plan().program.is_some();
        let repeats_input =
            has_one_stream && stage.inputs.iter().any(|input| input.exchange != Exchange::Items);
        // Each piece would get the header too, and most commands pass that on.
        let repeats_header = stage.source.files().is_some_and(|source| {
            matches!(source.reading, Reading::Lines { header: Some(Header::Repeat), .. })
        });
        self.item_count() > 1
            && stage.inputs.iter().all(|input| is_shared(input.exchange))
            && !repeats_input
            && !repeats_header
    }

    /// Leaves out the whole task, which has failed with `error`.
    pub(super) fn skip(&self, error: &TaskError) -> Result<Produced, Outcome> {
        let finish = || Output::new(self, Bounds::default(), None).finish(self, &self.killed);
        let produced = block_in_place(finish).map_err(self.failed(STORING))?;
        let skipped = (0..self.item_count().max(1)).map(|index| self.skipped_item(index, error)).collect();
        Ok(Produced { skipped, ..produced })
    }

    /// `earlier_ends` says where the pieces of an earlier division ended. Their checkpoints are then found again.
    pub(super) async fn divide(
        &self,
        earlier_ends: Option<Vec<usize>>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Produced, Outcome> {
        let mut division = Division::default();
        match earlier_ends {
            Some(ends) => {
                let starts = [0].into_iter().chain(ends.iter().copied());
                division.untried = starts.zip(&ends).map(|(start, &end)| start..end).collect();
                division.untried.reverse();
            }
            None => {
                self.log(vec!["[launcher: the batch has failed, so it is divided]".to_owned()]).await;
                division.halve(0..self.item_count());
            }
        }
        let tolerated = self.terms.tolerated as usize;
        while !division.untried.is_empty() && division.bad.len() <= tolerated {
            // With more suspects than can be tolerated, the rest may not be worth running.
            while division.bad.len() + division.suspects.len() <= tolerated
                && let Some(items) = division.untried.pop()
            {
                self.try_piece(items, &mut division).await?;
            }
            self.retry_suspects(&mut division).await?;
        }
        self.note_division(&division.piece_ends()).map_err(self.failed(STORING))?;

        let skipped: Vec<_> =
            division.bad.iter().map(|(&index, error)| self.skipped_item(index, error)).collect();
        if let Some(excess) = skipped.get(tolerated) {
            return Err(Outcome::Fatal(excess.to_excess_error(self.terms.tolerated)));
        }
        let checkpoint = checkpoint.filter(|_| skipped.is_empty());
        let produced =
            block_in_place(|| self.join(division.good, checkpoint)).map_err(self.failed(STORING))?;
        Ok(Produced { skipped, ..produced })
    }

    async fn try_piece(&self, items: Range<usize>, division: &mut Division) -> Result<(), Outcome> {
        let error = match self.run_piece(items.clone()).await {
            Ok(piece) => {
                division.good.insert(items.end, piece);
                return Ok(());
            }
            Err(Outcome::Failed(error)) if self.is_due_to_items(error.kind) => error,
            Err(outcome) => return Err(outcome),
        };
        if items.len() > 1 {
            division.halve(items);
        } else if error.kind == FailureKind::Permanent {
            division.bad.insert(items.start, error);
        } else {
            division.suspects.push((items.start, error));
        }
        Ok(())
    }

    /// Any other failure goes to the scheduler, which may have a remedy.
    fn is_due_to_items(&self, kind: FailureKind) -> bool {
        let could_get_more_memory = (self.terms.memory_step as usize) < self.stage().larger_pools.len();
        let has_remedy =
            kind == FailureKind::Environment || (kind.is_about_memory() && could_get_more_memory);
        !has_remedy && !self.killed.is_cancelled()
    }

    /// An item is left out only after the stage's retries. The suspects share each pause, since it holds the slot.
    async fn retry_suspects(&self, division: &mut Division) -> Result<(), Outcome> {
        for failures in 1..=self.stage().retries {
            if division.suspects.is_empty() {
                break;
            }
            let pause = tokio::time::sleep(self.stage().backoff.pause_after(failures, fastrand::u64(..)));
            self.killed.run_until_cancelled(pause).await.ok_or(Outcome::Aborted)?;
            for (index, _) in std::mem::take(&mut division.suspects) {
                self.try_piece(index..index + 1, division).await?;
            }
        }
        division.bad.extend(division.suspects.drain(..));
        Ok(())
    }

    fn join(
        &self,
        pieces: BTreeMap<usize, GoodPiece>,
        checkpoint: Option<&Checkpoint>,
    ) -> io::Result<Produced> {
        let recording = checkpoint.map(Checkpoint::record).transpose()?;
        let mut output = Output::new(self, Bounds::default(), recording);
        let mut is_binary = false;
        for piece in pieces.into_values() {
            piece.append_to(&mut output, &mut is_binary)?;
        }
        output.finish(self, &self.killed)
    }

    fn skipped_item(&self, index: usize, error: &TaskError) -> SkippedItem {
        let mut error = error.clone();
        self.mask_cause(&mut error);
        let name = self.item_name(index);
        SkippedItem::new(&self.stage().name, self.running.task, index as u32, name.as_deref(), &error)
    }
}
