use std::path::Path;

use launcher_model::{Source, Split};
use launcher_scheduler::Outcome;
use launcher_storage::bundle;

use super::Attempt;
use crate::feed::Feed;
use crate::fetch::Fetch;

pub struct Inputs {
    pub stdin: Feed,
    /// By the name of the parent.
    pub files: Vec<(String, Feed)>,
}

impl Attempt {
    pub(super) async fn gather_inputs(&self, folder: &Path) -> Result<Inputs, Outcome> {
        let (stage, task) = (self.stage(), self.running.task);
        let feed = || Feed {
            sort: stage.sorted.then(|| (folder.to_owned(), self.job.buffer_bytes(self.running.stage))),
            ..Feed::default()
        };
        let mut inputs = Inputs { stdin: feed(), files: Vec::new() };
        match &stage.source {
            Source::Items(items) if stage.command.is_none() => {
                inputs.stdin.item = Some(items[task as usize].clone())
            }
            Source::Files(source) => {
                let locate = |&split: &Split| {
                    let file = &source.files[split.file];
                    let shipped = file
                        .shipped
                        .map(|number| bundle::shipped_input(&self.node.unpacked_folder(), number));
                    (shipped.unwrap_or_else(|| file.path.clone().into()), file.clone(), split)
                };
                inputs.stdin.splits = source.splits[task as usize].iter().map(locate).collect();
            }
            Source::Items(_) | Source::None => {}
        }

        let streams = stage.inputs.len() + usize::from(matches!(stage.source, Source::Files(_)));
        for (input, locations) in stage.inputs.iter().zip(&self.locations) {
            let block = self.job.layouts[input.parent].block_for(self.running.stage, task);
            let fetch =
                Fetch { node: &self.node, own_address: &self.job.order.address, locations, block, folder };
            let segments = fetch.run().await?;
            if streams == 1 || stage.command.is_none() {
                inputs.stdin.segments.extend(segments);
            } else {
                inputs
                    .files
                    .push((self.job.plan.stages[input.parent].name.clone(), Feed { segments, ..feed() }));
            }
        }
        Ok(inputs)
    }
}
