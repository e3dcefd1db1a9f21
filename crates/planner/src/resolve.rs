//! The last steps of planning. They run in the JobManager, since only that can reach all of the job's input.

use std::io;

use launcher_model::{DraftPlan, HdfsUrl, Location, Plan, Problem, Settings, Side, Sink, Source, Stage};
use launcher_storage::{Stores, checkpoint, normalize};
use xxhash_rust::xxh3::Xxh3;

use crate::paths::unless_optional;
use crate::{add_hidden_stages, auto, batches, counting, fingerprint, splits};

/// Lists the rest of the input, counts every stage's tasks, and adds the hidden stages. This blocks.
pub fn resolve(mut draft: DraftPlan, stores: &Stores, settings: &Settings) -> Result<Plan, Problem> {
    list_and_cut(&mut draft, stores, settings.split_bytes)?;
    let mut resumes_format_1 = false;
    if let Some(earlier) = settings.checkpoints.as_ref().and_then(|checkpoints| checkpoints.resumed.as_ref())
    {
        let unusable = |error: io::Error| checkpoint::unusable(earlier, &error);
        batches::reuse(&mut draft, stores, earlier).map_err(unusable)?;
        resumes_format_1 = checkpoint::has_format_1(stores, earlier).map_err(unusable)?;
    }
    auto::apply(&mut draft, settings, settings.checkpoints.is_some());
    let mut plan = count(draft, settings.default_parallelism.unwrap_or(1))?;
    if settings.checkpoints.is_some() {
        fingerprint::complete(&mut plan, resumes_format_1);
    }
    // An output on a volume may be a link. It is the folder behind it that is replaced.
    for stage in &mut plan.stages {
        if let Sink::Folder { path: Location::Disk(path), side: Side::Cluster, .. } = &mut stage.sink {
            *path = normalize(path);
        }
        // An output in a view may be a mount. Its staging folder must be beside the folder behind that.
        if let Sink::Folder { path, .. } = &mut stage.sink
            && let Some(real) = behind_view(stores, path)
        {
            *path = real;
        }
    }
    add_hidden_stages(
        &mut plan,
        auto::slots_of(&Stage::<u32>::default(), settings, settings.checkpoints.is_some()),
    );
    Ok(plan)
}

/// A digest of which items, splits and buckets each task has. What the files hold is no part of it.
pub fn input_digest(plan: &Plan) -> String {
    let mut hasher = Xxh3::new();
    let mut add = |text: &str| hasher.update(format!("{text}\0").as_bytes());
    for stage in &plan.stages {
        if let Some(auto) = stage.auto {
            add(&format!("{} {:?}", auto.base_tasks(), stage.buckets));
        }
        match &stage.source {
            Source::None | Source::ParentLines { .. } => {}
            Source::Items(items) => items.iter().for_each(|item| add(item)),
            Source::Files(source) => {
                for splits in &source.splits {
                    for split in splits {
                        add(&source.describe(split));
                    }
                    add("");
                }
            }
        }
    }
    format!("{:032x}", hasher.digest128())
}

pub(crate) fn list_and_cut(draft: &mut DraftPlan, stores: &Stores, split_bytes: u64) -> Result<(), Problem> {
    for stage in &mut draft.stages {
        let Source::Files(source) = &mut stage.source else { continue };
        // Files are listed under their real paths, and their copies are named by what follows the root.
        if let (Some(root), Some(Location::Hdfs(url))) = (&mut source.root, source.unlisted.first()) {
            let written =
                Location::Hdfs(HdfsUrl { path: root.to_string_lossy().into_owned(), ..url.clone() });
            if let Some(real) = behind_view(stores, &written) {
                *root = real.path().to_owned();
            }
        }
        for pattern in std::mem::take(&mut source.unlisted) {
            let files = unless_optional(stores.list_input(&pattern), source.is_optional);
            source.files.extend(files.map_err(|problem| in_stage(&stage.name, problem))?);
        }
    }
    splits::cut_listed_input(draft, split_bytes)
        .map_err(|(stage, problem)| in_stage(&draft.stages[stage].name, problem))
}

/// Returns where on HDFS a path in a view really is. If that cannot be found out, the path's first use says why.
fn behind_view(stores: &Stores, location: &Location) -> Option<Location> {
    let url = location.on_hdfs()?;
    let real = stores.of(location).canonical(location).ok()?;
    // A URL with no authority is in a view if the default file system is one.
    (url.is_view || real.path() != location.path()).then_some(real)
}

pub(crate) fn count(mut draft: DraftPlan, default_tasks: u32) -> Result<Plan, Problem> {
    counting::count_tasks(&mut draft, default_tasks)
        .map_err(|(stage, problem)| in_stage(&draft.stages[stage].name, problem))?;
    Ok(draft.into_counted().expect("with all input listed, every stage is counted or has a sizing"))
}

fn in_stage(name: &str, problem: Problem) -> Problem {
    Problem { message: format!("stage {name}: {}", problem.message), ..problem }
}
