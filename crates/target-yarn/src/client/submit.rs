//! Staging a job and submitting its application, in an order that is safe to interrupt anywhere.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use launcher_config::options;
use launcher_deployer::Error;
use launcher_hadoop::HadoopConfig;
use launcher_hadoop::proto::Launch;
use launcher_hadoop::proto::report::State;
use launcher_hadoop::yarn::tidy_diagnostics;
use launcher_model::{HdfsUrl, Location, Problem, Record, Side, Stage};
use launcher_planner::Submission;
use launcher_platform::RecordStore;
use launcher_rpc::Credentials;
use launcher_runtime::Backoff;
use launcher_runtime::process::own_binary;
use launcher_storage::bundle;

use super::connection::hdfs_option;
use super::{YarnDeployer, application_of};
use crate::application::{Containers, application};
use crate::folder::{BINARY_FILE, JobFolder, PRIVATE_FILE, PRIVATE_FOLDER, SHIPMENT_FILE, trouble};
use crate::shipment::Shipment;
use crate::store::{DRAFT, HdfsStore};

pub async fn deploy(yarn: &YarnDeployer, submission: &Submission) -> Result<(), Error> {
    let (id, store) = (&submission.spec.id, yarn.store(&submission.spec.id));
    for _ in 0..3 {
        let (record, shipment) = match store.load().await.map_err(Error::Cluster)? {
            Some(stored) if stored.record.digest != submission.record.digest => break,
            Some(stored) => {
                match store.folder.run(&stored.record.run).shipment().await.map_err(Error::Cluster)? {
                    Some(shipment) => (stored.record, shipment),
                    None => return Ok(()),
                }
            }
            None => match claim_id(yarn, submission).await? {
                Some(staged) => staged,
                None => continue,
            },
        };
        let submitted = submit(yarn, submission, &record, &shipment).await;
        if matches!(submitted, Err(Error::Cluster(_))) && record.run == submission.record.run {
            _ = store.remove_if(|stored| stored.run == record.run && stored.epoch == 0).await;
        }
        return submitted;
    }
    Err(Error::id_is_taken(id))
}

/// Builds the job's folder aside and renames it. `None` if another submission was first.
async fn claim_id(yarn: &YarnDeployer, submission: &Submission) -> Result<Option<(Record, Shipment)>, Error> {
    let (cluster, store) = (&yarn.cluster, yarn.store(&submission.spec.id));
    let (shipment, binary) = pack(yarn, submission).map_err(Error::Usage)?;
    let offer = yarn.client.new_application().await.map_err(|error| Error::Cluster(error.into()))?;
    for size in std::iter::once(&shipment.containers.job_manager).chain(&shipment.containers.task_managers) {
        size.check(&offer.maximum, "the cluster").map_err(Error::Cluster)?;
    }
    let mut record = Record { holds_files: true, ..submission.record.clone() };
    record.status.application_id = Some(offer.id.to_string());

    let draft =
        JobFolder { url: cluster.jobs().join(&format!("{DRAFT}{}", record.run)), hdfs: cluster.hdfs.clone() };
    let staged = async {
        stage(&draft, &record, &shipment, binary.as_deref(), submission.bundle.path()).await?;
        cluster.hdfs.rename(&draft.url.path, &store.folder.url.path).await
    };
    let Err(error) = staged.await else { return Ok(Some((record, shipment))) };
    _ = cluster.hdfs.remove_all(&draft.url.path).await;
    if error.kind() != io::ErrorKind::DirectoryNotEmpty {
        return Err(Error::Cluster(trouble(&cluster.home)(error)));
    }
    store.remove_if(|_| false).await.map(|()| None).map_err(Error::Cluster)
}

/// Also returns the binary, if that has to be uploaded.
fn pack(yarn: &YarnDeployer, submission: &Submission) -> Result<(Shipment, Option<PathBuf>), Problem> {
    let (cluster, config) = (&yarn.cluster, &submission.config);
    let shared_binary = config.find(&options::YARN_BINARY).and_then(|path| HdfsUrl::parse(path.to_str()?));
    let binary = || {
        let file = config.path(&options::YARN_BINARY).map_or_else(own_binary, Ok)?;
        std::fs::File::open(&file)
            .map(|_| file.clone())
            .map_err(|error| io::Error::other(format!("{}: {error}", file.display())))
    };
    let binary = shared_binary.is_none().then(binary).transpose().map_err(|error| {
        let problem = Problem::new(format!("cannot read the launcher's binary: {error}"));
        config.blame(&options::YARN_BINARY.0, problem.hint("name a file, or an hdfs:// URL"))
    })?;
    let credentials = Credentials::generate().map_err(|error| Problem::new(error.to_string()))?;
    let mut hadoop = cluster.context.config.0.clone();
    hadoop.retain(|key, _| HadoopConfig::is_for_connecting(key));
    let shipment = Shipment {
        spec: submission.spec.clone(),
        run: submission.record.run.clone(),
        user: cluster.context.user.clone(),
        hadoop,
        folder: cluster.job_folder(&submission.spec.id).url,
        shared_binary: shared_binary.map(|url| cluster.context.qualify(&url)).transpose()?,
        secrets: hdfs_option(config, &options::YARN_SECRETS)?.unwrap_or_else(|| cluster.home.join("secrets")),
        credentials: credentials
            .files()
            .map(|(name, pem)| (name.to_owned(), String::from_utf8_lossy(pem).into()))
            .collect(),
        containers: Containers::new(submission)?,
    };
    Ok((shipment, binary))
}

async fn stage(
    draft: &JobFolder,
    record: &Record,
    shipment: &Shipment,
    binary: Option<&Path>,
    bundle: &Path,
) -> io::Result<()> {
    let (hdfs, folder) = (&draft.hdfs, draft.run(&record.run));
    // What is above `.launcher` is not ours to close.
    hdfs.make_folders(&draft.url.join("../../..").path, 0o755).await?;
    hdfs.make_folders(&folder.announcements_folder().path, PRIVATE_FOLDER).await?;
    check_ownership(draft).await?;
    let upload = async |name: &str, file: Option<&Path>| match file {
        Some(file) => hdfs.upload(&folder.runtime(name).path, PRIVATE_FILE, file).await,
        None => Ok(()),
    };
    let (json, shipment_file, store) =
        (serde_json::to_vec(shipment)?, folder.runtime(SHIPMENT_FILE), HdfsStore::new(draft.clone()));
    tokio::try_join!(
        upload(BINARY_FILE, binary),
        upload(bundle::FILE_NAME, Some(bundle)),
        hdfs.write(&shipment_file.path, PRIVATE_FILE, &json),
        store.create(record)
    )
    .map(drop)
}

/// Whoever owned a folder above the job's could swap the binary that runs as this user.
async fn check_ownership(draft: &JobFolder) -> io::Result<()> {
    let [own, jobs, home] = ["", "..", "../.."].map(|way| draft.url.join(way).path);
    let (own, jobs, home) =
        tokio::try_join!(draft.hdfs.status(&own), draft.hdfs.status(&jobs), draft.hdfs.status(&home))?;
    match [jobs, home].into_iter().find(|folder| folder.owner != own.owner) {
        None => Ok(()),
        Some(folder) => {
            let message = format!("{} belongs to {}, not to {}", folder.path, folder.owner, own.owner);
            Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
        }
    }
}

/// Returns once a queue has accepted the application.
async fn submit(
    yarn: &YarnDeployer,
    submission: &Submission,
    record: &Record,
    shipment: &Shipment,
) -> Result<(), Error> {
    let (context, id) = (&yarn.cluster.context, &record.status.id);
    let application_id = application_of(record).map_err(Error::Cluster)?;
    let tokens = context.delegate(&file_systems(submission, shipment)).await.map_err(Error::Cluster)?;
    let mut master = Launch::new("./launcher internal yarn-jobmanager", &tokens);
    let folder = yarn.cluster.job_folder(id).run(&record.run);
    shipment.equip(&mut master, context, &folder, &[bundle::FILE_NAME]).await.map_err(Error::Cluster)?;
    shipment.containers.job_manager_env.iter().for_each(|(name, value)| master.add_variable(name, value));
    let application = application(submission, &shipment.containers, application_id, master);

    let refused = |cause: &str| {
        let problem = Problem::new(format!("YARN refused the job: {cause}"));
        Error::Cluster(problem.hint("check the `yarn.application.*` options against the cluster's queues"))
    };
    let in_doubt = |cause: &str| {
        let problem = Problem::new(format!("job {id} may or may not have started: {cause}"));
        Error::UnknownOutcome(
            problem.hint(format!("run the same command with `--id {id}`, which completes or joins it")),
        )
    };
    let backoff = Backoff::gentle(Duration::from_millis(5), Duration::from_millis(500));
    let mut is_known = false;
    while backoff.elapsed() < submission.spec.settings.client_timeout {
        // A ResourceManager that takes over may not have heard of it.
        if !is_known {
            yarn.client.submit(application.clone()).await.map_err(|error| match error {
                launcher_hadoop::Error::Thrown { message, .. } => refused(&message),
                other => in_doubt(&Problem::from(other).message),
            })?;
        }
        let report = yarn
            .client
            .report(application_id)
            .await
            .map_err(|error| in_doubt(&Problem::from(error).message))?;
        is_known = report.is_some();
        match report.map(|report| (report.state(), report.diagnostics)) {
            None | Some((State::New | State::NewSaving | State::Submitted, _)) => {}
            Some((State::Failed, diagnostics)) => return Err(refused(&tidy_diagnostics(&diagnostics))),
            Some(_) => return Ok(()),
        }
        backoff.sleep().await;
    }
    Err(in_doubt(&format!("no queue has accepted {application_id} yet")))
}

/// A URL on each file system that the job's containers use.
fn file_systems(submission: &Submission, shipment: &Shipment) -> Vec<HdfsUrl> {
    let plan = submission.plan();
    let reads =
        plan.stages.iter().filter_map(|stage| stage.source.files()).flat_map(|source| &source.unlisted);
    let paths = reads.chain(plan.folders(Side::Cluster).map(|(_, path)| path));
    let paths =
        paths.chain(submission.spec.settings.checkpoints.iter().map(|checkpoints| &checkpoints.folder));
    let paths = paths.chain(submission.record.history.iter().map(|history| &history.folder));
    let secrets = plan.stages.iter().flat_map(Stage::secrets).next().map(|_| shipment.secrets.clone());
    // Tasks that call Hadoop's own tools expect the default one.
    let own = [shipment.folder.clone(), HdfsUrl::on_default("/")];
    paths
        .filter_map(Location::on_hdfs)
        .cloned()
        .chain(own)
        .chain(secrets)
        .chain(shipment.shared_binary.clone())
        .collect()
}
