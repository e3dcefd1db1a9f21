//! Checking a job's outputs on the cluster, and making their staging folders, before any task runs.

use launcher_model::{Location, Plan, Side, Wait};
use launcher_runtime::blocking::on_thread;
use launcher_storage::{Stores, check_output, check_overlap, normalize};

use crate::{Fatal, JobManager};

/// Refuses an output that holds another output, or a folder that must be `kept`. The client has checked this too, but it
/// cannot see the links on a volume, nor the several names of a folder on HDFS.
fn check_apart(stores: &Stores, outputs: &[Location], kept: &[Location]) -> Result<(), String> {
    let real = |folder: &Location| match folder {
        Location::Disk(path) => Location::Disk(normalize(path)),
        // If this fails, the first use of the folder says why.
        Location::Hdfs(_) => stores.of(folder).canonical(folder).unwrap_or_else(|_| folder.clone()),
        Location::Object(_) => folder.clone(),
    };
    let outputs: Vec<_> = outputs.iter().map(real).collect();
    let kept: Vec<_> = kept.iter().map(real).collect();
    for (index, output) in outputs.iter().enumerate() {
        let mut others = outputs[..index].iter().chain(&outputs[index + 1..]).chain(&kept);
        if let Some(other) = others.find(|other| other.is_within(output)) {
            return Err(format!(
                "once links are followed, the output {output} is or holds {other}, which the job also writes; give each a folder of its own"
            ));
        }
    }
    Ok(())
}

/// The input files that tasks read where they are, and that an output must not replace.
pub fn inputs_in_place(plan: &Plan) -> Vec<Location> {
    plan.input_files().filter(|file| file.shipped.is_none()).map(|file| file.path.clone()).collect()
}

/// The record names each staging folder before it exists, so that whoever ends the job can remove it.
pub async fn create_stagings(job: &JobManager, plan: &Plan) -> Result<(), Fatal> {
    let outputs: Vec<_> = plan.folders(Side::Cluster).map(|(_, path)| path.clone()).collect();
    if outputs.is_empty() {
        return Ok(());
    }
    if outputs.iter().any(Location::is_url) {
        job.journal.set_waiting(Some(Wait::own_work("checking the job's output")));
    }
    job.journal.edit(|record| record.staged.clone_from(&outputs));
    job.journal.flush().await;
    let inputs = inputs_in_place(plan);
    let options: Vec<_> =
        plan.folders(Side::Cluster).map(|(stage, _)| plan.stages[stage].sink.write_options()).collect();
    let stores = job.host.stores.clone();
    let settings = &job.host.spec.settings;
    let history = job.journal.read(|record| record.history.as_ref().map(|history| history.folder.clone()));
    let checkpoints = settings.checkpoints.as_ref().map(|checkpoints| checkpoints.folder.clone());
    let kept: Vec<_> = history.into_iter().chain(checkpoints).collect();
    let stagings = job.stagings();
    let overwrite = settings.overwrite;
    on_thread(move || {
        check_apart(&stores, &outputs, &kept)?;
        for (output, options) in outputs.iter().zip(options) {
            // Which partitions a job replaces is known only at its end, and they are checked then.
            if !options.replaces_partitions() {
                check_overlap(&stores, output, &inputs).map_err(|problem| problem.to_reason())?;
            }
            check_output(&stores, output, options, overwrite).map_err(|problem| problem.to_reason())?;
        }
        for staging in &stagings {
            staging.create()?;
            staging.probe()?;
        }
        Ok(())
    })
    .await
}
