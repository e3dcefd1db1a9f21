//! The last steps of planning. They run in the JobManager, since only that can reach all of the job's input.

use launcher_model::{DraftPlan, Location, Plan, Problem, Settings, Side, Sink, Source};
use launcher_storage::{Stores, checkpoint, normalize};

use crate::paths::unless_optional;
use crate::{add_hidden_stages, counting, splits};

/// Lists the rest of the input, counts every stage's tasks, and adds the hidden stages. This blocks.
pub fn resolve(draft: DraftPlan, stores: &Stores, settings: &Settings) -> Result<Plan, Problem> {
    let mut plan = count_all(draft, stores, settings.split_bytes, settings.default_parallelism)?;
    if settings.checkpoints.is_some() {
        checkpoint::complete_fingerprints(&mut plan).map_err(|error| Problem::new(error.to_string()))?;
    }
    // An output on a volume may be a link. It is the folder behind it that is replaced.
    for stage in &mut plan.stages {
        if let Sink::Folder { path: Location::Disk(path), side: Side::Cluster, .. } = &mut stage.sink {
            *path = normalize(path);
        }
    }
    add_hidden_stages(&mut plan);
    Ok(plan)
}

pub(crate) fn count_all(
    mut draft: DraftPlan,
    stores: &Stores,
    split_bytes: u64,
    default_tasks: u32,
) -> Result<Plan, Problem> {
    for stage in &mut draft.stages {
        let Source::Files(source) = &mut stage.source else { continue };
        for pattern in std::mem::take(&mut source.unlisted) {
            let files = unless_optional(stores.list_input(&pattern), source.is_optional);
            source.files.extend(files.map_err(|problem| in_stage(&stage.name, problem))?);
        }
    }
    splits::cut_listed_input(&mut draft, split_bytes)
        .and_then(|()| counting::count_tasks(&mut draft, default_tasks))
        .map_err(|(stage, problem)| in_stage(&draft.stages[stage].name, problem))?;
    Ok(draft.into_counted().expect("with all input listed, every stage is counted"))
}

fn in_stage(name: &str, problem: Problem) -> Problem {
    Problem { message: format!("stage {name}: {}", problem.message), ..problem }
}
