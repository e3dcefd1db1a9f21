//! The items that an attempt works on: its task's splits, or its task's part of the stage's list.

use std::ops::Range;
use std::sync::Arc;

use launcher_model::{Exchange, Inputs, Outcome, Source, Split, TaskError, limits, text};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::read_segments;

use super::{Attempt, READING};
use crate::fetch::{Wanted, segments_of};
use crate::item_list::ItemList;

impl Attempt {
    /// This comes before all else that needs the attempt's items.
    pub(super) async fn load_items(&self) -> Result<(), Outcome> {
        let stage = self.stage();
        if !matches!(stage.source, Source::Items(_) | Source::ParentLines { .. }) {
            return Ok(());
        }
        let input = stage.inputs.iter().position(|input| input.exchange == Exchange::Items);
        let version = input.map_or(0, |index| self.locations[index].digest);
        let mut cached = self.assignment.item_lists[self.running.stage].lock().await;
        let list = match (&*cached, &stage.source, input) {
            (Some((known, list)), ..) if *known == version => list.clone(),
            (_, Source::Items(items), _) => Arc::new(ItemList::of(items)),
            (.., input) => {
                Arc::new(Box::pin(self.fetch_items(input.expect("the lines have a parent"))).await?)
            }
        };
        *cached = Some((version, list.clone()));
        self.list.get_or_init(|| list);
        if input.is_some() {
            self.meter.lock().input = self.describe_items();
        }
        Ok(())
    }

    async fn fetch_items(&self, input: usize) -> Result<ItemList, Outcome> {
        let locations = &self.locations[input];
        let parent = self.stage().inputs[input].parent;
        let blocks = self.assignment.layouts[parent].blocks_for(self.running.stage, 0, 1, 0);
        let wanted =
            (0..locations.outputs.len()).map(move |output| Wanted { output, blocks: blocks.clone() });
        let segments = segments_of(self.fetch(locations, &self.spool()).run(wanted.collect()).await?);
        let list =
            block_in_place(|| ItemList::read(read_segments(segments))).map_err(self.failed(READING))?;
        list.ok_or_else(|| {
            Outcome::Fatal(TaskError::new(format!(
                "cannot run, since stage {} has printed over {} of items; print names, and let each task fetch what they name",
                self.plan().stages[parent].name,
                text::size(limits::ITEM_LIST_BYTES as u64)
            )))
        })
    }

    /// The places of the attempt's items in the stage's list.
    fn list_range(&self, list: &ItemList) -> Range<usize> {
        let batch = if let Source::ParentLines { batch } = self.stage().source { batch as usize } else { 1 };
        let start = self.running.task as usize * batch;
        match &self.piece {
            Some(piece) => start + piece.start..start + piece.end,
            None => start..list.len().min(start + batch),
        }
    }

    /// Each item comes with its place in the list.
    pub(crate) fn listed_items(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.list
            .get()
            .into_iter()
            .flat_map(|list| self.list_range(list).map(|index| (index, list.get(index))))
    }

    pub(crate) fn splits(&self) -> &[Split] {
        match self.piece.clone() {
            Some(piece) if self.stage().source.files().is_some() => &self.task_splits[piece],
            _ => &self.task_splits,
        }
    }

    /// The split of an attempt that reads no other.
    pub(crate) fn only_split(&self) -> Option<Split> {
        if let &[split] = self.splits() { Some(split) } else { None }
    }

    pub(super) fn item_count(&self) -> usize {
        self.list.get().map_or(self.splits().len(), |list| self.list_range(list).len())
    }

    /// Names one of the attempt's items to people, with no secret in it.
    pub(super) fn item_name(&self, index: usize) -> Option<String> {
        if let Some(source) = self.stage().source.files() {
            return Some(source.describe(self.splits().get(index)?));
        }
        let (_, mut item) = self.listed_items().nth(index)?;
        // What follows a tab in a program's record is in the program's own encoding.
        if self.plan().program.is_some() {
            item = item.split(|&byte| byte == b'\t').next().unwrap_or_default();
        }
        let masked = self.secrets().mask(item.to_vec());
        Some(text::url_without_credentials(&String::from_utf8_lossy(&masked)))
    }

    pub(super) fn item_names(&self) -> Option<Inputs> {
        Inputs::of(self.item_count(), (0..self.item_count()).map_while(|index| self.item_name(index)))
    }

    fn describe_items(&self) -> Option<String> {
        let first = text::head(&self.item_name(0)?, limits::EVENT_TEXT_BYTES - 20);
        Some(text::and_more(first, self.item_count() - 1))
    }
}
