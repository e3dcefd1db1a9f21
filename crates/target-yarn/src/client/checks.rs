//! What `launcher doctor` checks on YARN. These are the steps of a submission, up to the application itself.

use launcher_deployer::Check;
use launcher_model::Problem;
use launcher_planner::Submission;

use super::{YarnDeployer, submit};
use crate::folder::hdfs_problem;
use crate::shipment::Shipment;

pub async fn check(yarn: &YarnDeployer, submission: &Submission) -> Vec<Check> {
    let (shipment, upload) = match submit::pack(yarn, submission) {
        Ok(packed) => packed,
        Err(problem) => return vec![Check::of("configuration", Err(problem))],
    };
    let mut checks = Vec::new();
    match yarn.client.new_application().await {
        Ok(offer) => {
            let user = &yarn.cluster.context.user;
            checks.push(Check::of("connection", Ok(format!("the ResourceManager answers {user}"))));
            let most = &offer.maximum;
            let limit = format!("a container can have {} MiB and {} cores", most.mebibytes, most.cores);
            checks.push(Check::of("limits", shipment.containers.check(most).map(|()| limit)));
        }
        Err(error) => checks.push(Check::of("connection", Err(error.into()))),
    }
    checks.push(Check::of("staging", staging(yarn, submission, &shipment).await));
    let binary = match upload {
        Some(file) => Ok(format!("each job uploads {}", file.display())),
        None => shared_binary(yarn, &shipment).await,
    };
    checks.push(Check::of("launcher", binary));
    checks
}

async fn staging(
    yarn: &YarnDeployer,
    submission: &Submission,
    shipment: &Shipment,
) -> Result<String, Problem> {
    let cluster = &yarn.cluster;
    let draft = cluster.draft_folder(&submission.record.run);
    let made = submit::make_draft_folders(&draft, &submission.record.run).await;
    _ = cluster.hdfs.remove_all(&draft.url.path).await;
    made.map_err(hdfs_problem(&cluster.home))?;
    cluster.context.delegation_tokens(&submit::file_systems(submission, shipment)).await?;
    Ok(format!("jobs' files go to {}", cluster.home))
}

async fn shared_binary(yarn: &YarnDeployer, shipment: &Shipment) -> Result<String, Problem> {
    let url = shipment.shared_binary.as_ref().expect("a binary that is not uploaded is shared");
    yarn.cluster.context.hdfs(url)?.status(&url.path).await.map_err(hdfs_problem(url))?;
    Ok(format!("nodes cache {url}"))
}
