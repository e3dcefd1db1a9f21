//! Uploads a job's files and submits its application, in an order that is safe to interrupt anywhere.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use launcher_config::{Config, options};
use launcher_deployer::Error;
use launcher_hadoop::HadoopConfig;
use launcher_hadoop::proto::Launch;
use launcher_hadoop::proto::report::State;
use launcher_hadoop::yarn::tidy_diagnostics;
use launcher_model::{HdfsUrl, Location, Problem, Record, Side, Stage};
use launcher_planner::Submission;
use launcher_platform::{RecordStore, version};
use launcher_rpc::Credentials;
use launcher_runtime::Backoff;
use launcher_runtime::binary::static_binary;
use launcher_storage::bundle;

use super::connection::{hdfs_option, keytab};
use super::{YarnDeployer, application_of};
use crate::application::{Containers, application};
use crate::folder::{BINARY_FILE, JobFolder, PRIVATE_FILE, PRIVATE_FOLDER, SHIPMENT_FILE, hdfs_problem};
use crate::shipment::{LongLogin, Shipment};
use crate::store::HdfsStore;

/// Other submissions may create and remove a job with the same id while this one tries to claim it.
const CLAIM_TRIES: usize = 3;

/// If the same job exists already, this completes its submission, which may have been interrupted.
pub async fn deploy(yarn: &YarnDeployer, submission: &Submission) -> Result<(), Error> {
    let id = &submission.spec.id;
    let store = yarn.store(id);
    for _ in 0..CLAIM_TRIES {
        let (record, shipment) = match store.load().await.map_err(Error::Cluster)? {
            Some(stored) if stored.record.digest != submission.record.digest => break,
            Some(stored) => {
                let folder = store.folder.run(&stored.record.run);
                match Shipment::load(&folder).await.map_err(Error::Cluster)? {
                    Some(shipment) => (stored.record, shipment),
                    // The job has ended already.
                    None => return Ok(()),
                }
            }
            None => match claim_id(yarn, submission).await? {
                Some(claimed) => claimed,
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

/// Builds the job's folder under another name, and renames it. Returns `None` if another submission was first.
async fn claim_id(yarn: &YarnDeployer, submission: &Submission) -> Result<Option<(Record, Shipment)>, Error> {
    let cluster = &yarn.cluster;
    let store = yarn.store(&submission.spec.id);
    let (shipment, binary) = pack(yarn, submission).map_err(Error::Usage)?;
    let offer = yarn.client.new_application().await.map_err(|error| Error::Cluster(error.into()))?;
    shipment.containers.check(&offer.maximum).map_err(Error::Cluster)?;
    let mut record = Record { holds_files: true, ..submission.record.clone() };
    record.status.application_id = Some(offer.id.to_string());

    let draft = cluster.draft_folder(&record.run);
    let mut claimed =
        upload_draft(&draft, &record, &shipment, binary.as_deref(), submission.bundle.path()).await;
    if claimed.is_ok() {
        claimed = cluster.hdfs.rename(&draft.url.path, &store.folder.url.path).await;
    }
    let Err(error) = claimed else { return Ok(Some((record, shipment))) };
    _ = cluster.hdfs.remove_all(&draft.url.path).await;
    if error.kind() != io::ErrorKind::DirectoryNotEmpty {
        return Err(Error::Cluster(hdfs_problem(&cluster.home)(error)));
    }
    // The folder in the way may be left over from an interrupted removal, and then this clears it.
    store.remove_if(|_| false).await.map_err(Error::Cluster)?;
    Ok(None)
}

/// Returns the job's shipment, and the launcher's binary if that has to be uploaded.
pub fn pack(yarn: &YarnDeployer, submission: &Submission) -> Result<(Shipment, Option<PathBuf>), Problem> {
    let cluster = &yarn.cluster;
    let config = &submission.config;
    let shared_binary = config.find(&options::YARN_BINARY).and_then(|path| HdfsUrl::parse(path.to_str()?));
    let binary = match shared_binary {
        Some(_) => None,
        None => Some(local_binary(config)?),
    };
    let credentials = Credentials::generate().map_err(|error| Problem::new(error.to_string()))?;
    let mut hadoop = cluster.context.config.0.clone();
    hadoop.retain(|key, _| HadoopConfig::is_for_connecting(key));
    let viewers = config.find(&options::YARN_VIEWERS).unwrap_or_default();
    let viewers = viewers.split(',').map(str::trim).filter(|name| !name.is_empty());
    let mut shipment = Shipment {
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
        viewers: viewers.chain([cluster.context.user.as_str()]).map(str::to_owned).collect(),
        long_login: None,
    };
    // A job for another user would hand that user the keytab of whoever submits it.
    if cluster.context.config.has_kerberos() && !cluster.context.acts_for_another_user() {
        shipment.long_login = long_login(submission, &shipment)?;
    }
    Ok((shipment, binary))
}

fn long_login(submission: &Submission, shipment: &Shipment) -> Result<Option<LongLogin>, Problem> {
    let config = &submission.config;
    let Some(keytab) = keytab(config)? else { return Ok(None) };
    if submission.spec.engine.is_none() || !config.get(&options::YARN_SHIPS_KEYTAB) {
        return Ok(None);
    }
    let content = std::fs::read(&keytab.file)
        .map_err(|error| Problem::new(format!("cannot read {}: {error}", keytab.file.display())))?;
    Ok(Some(LongLogin {
        principal: keytab.principal,
        keytab: content,
        file_systems: file_systems(submission, shipment),
    }))
}

fn local_binary(config: &Config) -> Result<PathBuf, Problem> {
    let Some(file) = config.path(&options::YARN_BINARY) else { return static_binary() };
    if let Err(error) = std::fs::File::open(&file) {
        let problem = Problem::new(format!("cannot read the launcher's binary: {}: {error}", file.display()));
        return Err(config.blame(&options::YARN_BINARY, problem.hint("name a file, or an hdfs:// URL")));
    }
    Ok(file)
}

async fn upload_draft(
    draft: &JobFolder,
    record: &Record,
    shipment: &Shipment,
    binary: Option<&Path>,
    bundle: &Path,
) -> io::Result<()> {
    let hdfs = &draft.hdfs;
    let folder = draft.run(&record.run);
    make_draft_folders(draft, &record.run).await?;
    let upload = async |name: &str, file: Option<&Path>| match file {
        Some(file) => hdfs.upload(&folder.runtime(name).path, PRIVATE_FILE, file).await,
        None => Ok(()),
    };
    let json = serde_json::to_vec(shipment)?;
    let shipment_file = folder.runtime(SHIPMENT_FILE);
    let store = HdfsStore::new(draft.clone());
    tokio::try_join!(
        upload(BINARY_FILE, binary),
        upload(bundle::FILE_NAME, Some(bundle)),
        hdfs.write(&shipment_file.path, PRIVATE_FILE, &json),
        store.create(record)
    )?;
    Ok(())
}

pub async fn make_draft_folders(draft: &JobFolder, run: &str) -> io::Result<()> {
    // The folders above `.launcher` are not the launcher's own, so they are not made private.
    draft.hdfs.make_folders(&draft.url.join("../../..").path, 0o755).await?;
    draft.hdfs.make_folders(&draft.run(run).announcements_folder().path, PRIVATE_FOLDER).await?;
    check_ownership(draft).await
}

/// Whoever owned a folder above the job's could swap the binary that runs as this user.
async fn check_ownership(draft: &JobFolder) -> io::Result<()> {
    let [own, jobs, home] = ["", "..", "../.."].map(|relative| draft.url.join(relative).path);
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
    let context = &yarn.cluster.context;
    let id = &record.status.id;
    let application_id = application_of(record).map_err(Error::Cluster)?;
    let tokens =
        context.delegation_tokens(&file_systems(submission, shipment)).await.map_err(Error::Cluster)?;
    let mut master =
        Launch::new(&format!("./launcher internal yarn-jobmanager {}", version::flag()), &tokens);
    let folder = yarn.run_folder(record);
    shipment
        .add_local_resources(&mut master, context, &folder, &[bundle::FILE_NAME])
        .await
        .map_err(Error::Cluster)?;
    for (name, value) in &shipment.containers.job_manager_env {
        master.add_variable(name, value);
    }
    shipment.offer_class_path(&mut master);
    let mut application = application(submission, &shipment.containers, application_id, master);
    application.cancels_tokens = Some(!context.borrows_tokens());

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
        // A ResourceManager that takes over may not know the application, so it is then submitted again.
        if !is_known {
            yarn.client.submit(application.clone()).await.map_err(|error| match error {
                launcher_hadoop::Error::Remote { message, .. } => refused(&message),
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

/// Returns a URL on each file system that the job's containers use, since each needs a delegation token.
pub fn file_systems(submission: &Submission, shipment: &Shipment) -> Vec<HdfsUrl> {
    let plan = submission.plan();
    let mut locations: Vec<&Location> = submission.engine_urls().iter().collect();
    for source in plan.stages.iter().filter_map(|stage| stage.source.files()) {
        locations.extend(&source.unlisted);
    }
    locations.extend(plan.folders(Side::Cluster).map(|(_, folder)| folder));
    if let Some(checkpoints) = &submission.spec.settings.checkpoints {
        locations.push(&checkpoints.folder);
    }
    if let Some(history) = &submission.record.history {
        locations.push(&history.folder);
    }

    let mut urls: Vec<_> = locations.into_iter().filter_map(Location::on_hdfs).cloned().collect();
    urls.push(shipment.folder.clone());
    // Tasks that call Hadoop's own tools expect the default file system.
    urls.extend(HadoopConfig(shipment.hadoop.clone()).default_name_nodes());
    if plan.stages.iter().flat_map(Stage::secrets).next().is_some() {
        urls.push(shipment.secrets.clone());
    }
    if let Some(binary) = &shipment.shared_binary {
        urls.push(binary.clone());
    }
    urls
}
