//! A LauncherJob becomes a submission, within its namespace's grants.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use launcher_config::yaml::Document;
use launcher_config::{Config, Origin, options};
use launcher_deployer::Target;
use launcher_jobfile::{EngineSection, JobDefinition, JobPath};
use launcher_model::{JobId, Place, Problem, ProblemKind, text};
use launcher_planner::{Engines, PlannedJob, Submission};
use launcher_runtime::blocking::on_thread;
use launcher_target_kubernetes::custom::{JOB_MANAGER, TASK_MANAGER, our_container};
use launcher_target_kubernetes::{Kubernetes, QUEUE_LABEL, largest_pod, template};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::context::Context;
use crate::files::{self, Gatherer};
use crate::grants::{Allowance, Grant};
use crate::refusal::{Faults, Refusal};
use crate::resources::{LauncherJob, LauncherJobSpec};
use crate::schedule::SCHEDULE_LABEL;
use crate::templates::{self, Templates};
use crate::turns::OPERATED_LABEL;

/// Gathering a job's files may take this long, and so may sending them to its JobManager.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);

/// The job's files are gathered here, within its scratch folder.
pub const JOB_FOLDER: &str = "job";

pub struct Prepared {
    pub submission: Submission,
    /// The folder must outlive the submission, because the deployer reads the pod templates from it.
    _scratch: TempDir,
}

/// A spec as far as it has been read. No file of it has been looked at.
pub struct Admitted {
    job: JobDefinition,
    templates: Templates,
}

/// What the installer has decided for one namespace.
pub struct Rules<'a> {
    pub defaults: &'a Config,
    pub allowance: Allowance,
    pub engines: Engines,
}

pub async fn prepare(context: &Context, resource: &LauncherJob, id: JobId) -> Result<Prepared, Refusal> {
    let cluster = context.cluster_of(resource);
    let rules = context.rules(cluster.namespace());
    let scratch = scratch_folder(resource).map_err(|error| files::cannot_store(&error))?;
    let folder = scratch.path().join(JOB_FOLDER);
    let mut faults = Faults::default();
    let configured = rules.configure(resource, scratch.path(), &mut faults)?;
    let (job, config) = faults.or(configured).map_err(Refusal::Invalid)?;

    let bytes_left = config.get(&options::SHIP_LIMIT).0;
    let gatherer = Gatherer { cluster: &cluster, allowance: &rules.allowance, folder: &folder, bytes_left };
    let gather = gatherer.gather(&resource.spec.files);
    tokio::time::timeout(TRANSFER_TIMEOUT, gather).await.map_err(|_| {
        let problem =
            Problem::new(format!("the files did not arrive in {}", text::duration(TRANSFER_TIMEOUT)));
        Refusal::Unavailable(problem.hint("read large input from a volume"))
    })??;
    let engines = context.engines;
    let package = move || plan(job, &config, engines)?.package(config, Some(id));
    let submission = on_thread(package).await.map_err(|problem| match problem.kind {
        ProblemKind::MachineFault => Refusal::Unavailable(problem),
        _ => Refusal::Invalid(reword_for_author(problem, &folder)),
    })?;
    Ok(Prepared { submission, _scratch: scratch })
}

pub fn plan(job: JobDefinition, config: &Config, engines: Engines) -> Result<PlannedJob, Problem> {
    PlannedJob::new(job, config, Kubernetes.profile(config)?, engines)
}

impl Rules<'_> {
    /// Fails with all that the spec alone shows to be wrong or not granted.
    pub fn admit(&self, spec: &LauncherJobSpec, name: &str) -> Result<Admitted, Problem> {
        let mut faults = Faults::default();
        let admitted = self.examine(spec, name, &mut faults);
        faults.or(admitted)
    }

    /// Returns the job with its paths in `scratch`, and its whole configuration. They may be used only if there are no `faults`.
    pub fn configure(
        &self,
        resource: &LauncherJob,
        scratch: &Path,
        faults: &mut Faults,
    ) -> Result<Option<(JobDefinition, Config)>, Refusal> {
        let Some(Admitted { mut job, templates }) =
            self.examine(&resource.spec, &resource.name_any(), faults)
        else {
            return Ok(None);
        };
        let mut author = self.labels_of(resource);
        author.overlay(&job.config);
        _ = author.set(&format!("{}.{OPERATED_LABEL}", options::LABELS.key), "true", Origin::Default);
        let config = match effective_config(self.defaults, &author, templates, resource, scratch) {
            Err(Refusal::Invalid(problem)) => return Ok(faults.note(Err(problem))),
            config => config?,
        };
        faults.note(confine_paths(&mut job, &scratch.join(JOB_FOLDER), &config));
        Ok(Some((job, config)))
    }

    /// The resource's other labels are most likely its tools', so they are no fault.
    fn labels_of(&self, resource: &LauncherJob) -> Config {
        let mut config = Config::default();
        for (key, value) in resource.labels() {
            let is_granted = self.allowance.check(Grant::Labels, key).is_ok()
                && (key != QUEUE_LABEL || self.allowance.check(Grant::Queues, value).is_ok());
            if key == SCHEDULE_LABEL || is_granted {
                _ = config.set(&format!("{}.{key}", options::LABELS.key), value, Origin::Default);
            }
        }
        config
    }

    /// Goes on past each fault, as far as what follows can still be checked.
    fn examine(&self, spec: &LauncherJobSpec, name: &str, faults: &mut Faults) -> Option<Admitted> {
        let mut job = faults.note(self.read_job(spec, name));
        if let Some(job) = &job {
            self.allowance.check_options(&job.config, self.engines.of(job), faults);
            self.check_stages(job, faults);
        }
        files::check(&spec.files, &self.allowance, faults);
        let templates = faults.note(templates::read(spec))?;
        let options = job.as_ref().map(|job| job.config.clone()).unwrap_or_default();
        let job_manager = faults.note(JOB_MANAGER.customize(templates.job_manager.clone(), &options))?;
        let task_manager = faults.note(TASK_MANAGER.customize(templates.task_manager.clone(), &options))?;
        self.allowance.check_pod(&task_manager, faults);
        self.allowance.check_pod(&job_manager, faults);
        // A volume elsewhere could replace the JobManager's program.
        for mount in
            our_container(&job_manager).into_iter().flat_map(|ours| ours.volume_mounts.iter().flatten())
        {
            faults.note(self.allowance.check(Grant::MountPaths, &mount.mount_path));
        }
        let author = &mut job.as_mut()?.config;
        if self.allowance.limits.task_managers.is_some() || !self.allowance.limits.pod.is_empty() {
            // Sizing a job changes it, so that is done to a copy.
            let copy = self.read_job(spec, name).ok()?;
            let checked = self.apply_limits(copy, author, [&job_manager, &task_manager], faults);
            faults.note(checked);
        }
        Some(Admitted { job: job?, templates })
    }

    fn read_job(&self, spec: &LauncherJobSpec, name: &str) -> Result<JobDefinition, Problem> {
        let mut job = JobDefinition { is_untrusted: true, ..read_job(spec, name, &self.engines.sections())? };
        self.engines.of(&job).adapt_config(&mut job.config)?;
        Ok(job)
    }

    fn check_stages(&self, job: &JobDefinition, faults: &mut Faults) {
        let mut of_stages = HashSet::new();
        for (stage, spot) in job.plan.stages.iter().zip(&job.spots) {
            let check = |grant, name: &str| {
                self.allowance.check(grant, name).map_err(|problem| problem.at(spot.place()))
            };
            for (secret, _) in stage.secrets() {
                if of_stages.insert(secret) {
                    faults.note(check(Grant::Secrets, secret));
                }
            }
            if let Some(image) = &stage.needs.image {
                faults.note(check(Grant::Images, image));
            }
        }
        // `setup` may get one that no stage has.
        for (secret, _) in job.plan.secrets().filter(|(secret, _)| !of_stages.contains(secret)) {
            faults.note(self.allowance.check(Grant::Secrets, secret));
        }
    }

    /// A number of TaskManagers that the author has not chosen is lowered to the limit.
    fn apply_limits(
        &self,
        mut job: JobDefinition,
        author: &mut Config,
        [job_manager, task_manager]: [&Pod; 2],
        faults: &mut Faults,
    ) -> Result<(), Problem> {
        let mut config = self.defaults.clone();
        config.overlay(author);
        let fleet = self.engines.of(&job).size_fleet(&mut job, &config, &Kubernetes.profile(&config)?)?;
        let limits = &self.allowance.limits;
        limits.check_pod(&largest_pod(&config, &fleet, job_manager, task_manager), faults);
        let Some(most) = limits.task_managers.filter(|&most| most < fleet.growth_limit) else {
            return Ok(());
        };
        if most >= fleet.max_task_managers {
            return author.set(options::GROWTH_LIMIT.key, &most.to_string(), Origin::Default);
        }
        match author.find(&options::TASK_MANAGERS) {
            Some(asked) if asked.0 > most => {
                let problem = Problem::new(format!("the operator allows a job {most} TaskManagers"));
                let hint = "ask for fewer, or ask the operator's installer to raise `limits.taskManagers`";
                Err(author.blame(&options::TASK_MANAGERS, problem.hint(hint)))
            }
            Some(_) => Ok(()),
            None => author.set(options::TASK_MANAGERS.key, &most.to_string(), Origin::Default),
        }
    }
}

fn read_job(
    spec: &LauncherJobSpec,
    name: &str,
    sections: &[EngineSection],
) -> Result<JobDefinition, Problem> {
    let arguments: Vec<_> = spec.params.iter().map(|(name, value)| format!("--{name}={value}")).collect();
    let read = |job: &Value| {
        JobDefinition::from_document(&Document::of_field("spec.job", job)?, &arguments, sections)
            .map_err(about_params)
    };
    let mut job = spec.job.clone();
    let Some(fields) = job.as_object_mut() else { return read(&job) };
    fields.entry("name").or_insert(name.into());
    if !spec.files.is_empty() {
        fields.entry("files").or_insert(".".into());
    }
    if sections.iter().any(|section| fields.contains_key(section.key)) {
        return read(&job);
    }
    // The API server keeps stages in order of name, which would be a confusing order for their ids.
    let plan = read(&job)?.plan;
    let names = plan.order().unwrap_or_default().into_iter().map(|id| &plan.stages[id].name);
    job["stages"] = names.map(|name| (name.clone(), spec.job["stages"][name].clone())).collect();
    read(&job)
}

/// The job file's reader gives hints on parameters for the command line, so this replaces them.
fn about_params(problem: Problem) -> Problem {
    match problem.kind {
        ProblemKind::UnknownParameter => problem
            .at(Place::of_field("spec.params"))
            .hint("declare it under `job.params`, with a default, since `kubectl apply` drops a null"),
        ProblemKind::MissingParameter => problem.hint("give it a value under `spec.params`"),
        _ => problem,
    }
}

/// Rewords a problem for the resource's author, who knows `spec.files` and not the operator's scratch folder.
pub fn reword_for_author(problem: Problem, folder: &Path) -> Problem {
    let message = problem.message.replace(&format!("{}/", folder.display()), "");
    let problem = Problem { message, ..problem };
    if problem.kind == ProblemKind::NoSuchFile { problem.hint("add it to `spec.files`") } else { problem }
}

/// The path is part of the job's digest, so it must be the same whenever this resource is prepared.
fn scratch_folder(resource: &LauncherJob) -> std::io::Result<TempDir> {
    let name = format!("launcher-{}", resource.uid().unwrap_or_default());
    _ = std::fs::remove_dir_all(std::env::temp_dir().join(&name));
    tempfile::Builder::new().prefix(&name).rand_bytes(0).tempdir()
}

/// The author's options and templates override the installer's. The options that tie the job to its resource
/// override both.
fn effective_config(
    installer: &Config,
    author: &Config,
    templates: Templates,
    resource: &LauncherJob,
    scratch: &Path,
) -> Result<Config, Refusal> {
    let mut config = installer.clone();
    config.overlay(author);
    let version = LauncherJob::api_version(&());
    let kind = LauncherJob::kind(&());
    let name = resource.name_any();
    let uid = resource.uid().unwrap_or_default();
    let mut fixed = vec![
        (&options::ATTACHED.declaration, "false".to_owned()),
        (
            &options::OWNERS.declaration,
            format!("apiVersion:{version},kind:{kind},name:{name},uid:{uid},controller:true"),
        ),
        // The record is deleted with the resource, so it must not expire before that.
        (&options::RETENTION.declaration, "3650 d".to_owned()),
        (&options::CLIENT_TIMEOUT.declaration, format!("{} s", TRANSFER_TIMEOUT.as_secs())),
    ];
    // Names are unique only within a namespace.
    if let Some(shared) = installer.find(&options::HISTORY_DIR) {
        let own = shared.join(resource.namespace().unwrap_or_default());
        fixed.push((&options::HISTORY_DIR.declaration, own.display().to_string()));
    }
    for (component, authors) in
        [(&JOB_MANAGER, templates.job_manager), (&TASK_MANAGER, templates.task_manager)]
    {
        let mut pod = template::load(installer, component.template).map_err(Refusal::Unavailable)?;
        templates::check_apart(&pod, &authors).map_err(Refusal::Invalid)?;
        pod.merge_from(authors);
        let file = scratch.join(component.name);
        std::fs::write(&file, json!(pod).to_string()).map_err(|error| files::cannot_store(&error))?;
        fixed.push((&component.template.declaration, file.display().to_string()));
    }
    for (option, value) in fixed {
        config.set(option.key, &value, Origin::Default).map_err(Refusal::Invalid)?;
    }
    Ok(config)
}

/// Keeps the job from shipping any of the operator's own files, such as its token.
fn confine_paths(job: &mut JobDefinition, folder: &Path, config: &Config) -> Result<(), Problem> {
    let file_system = Kubernetes.profile(config)?.file_system;
    let is_on_cluster = |path: &JobPath| file_system.holds(&path.text);
    if let Some(path) = job.writes.iter().map(|(_, output)| &output.path).find(|path| !is_on_cluster(path)) {
        let problem = Problem::new(format!("`{}` is on no shared volume", path.text)).at(path.spot.place());
        return Err(problem.hint(
            "mount one with `kubernetes.volume-claims`, give a URL such as s3://, or leave `write` out to print a short result",
        ));
    }
    let reads = job.reads.iter_mut().map(|(_, path)| path).filter(|path| !is_on_cluster(path));
    for path in job.files.iter_mut().chain(reads).chain(&mut job.engine_files) {
        // A wildcard after a leading dot can match `..`.
        let may_climb =
            |part: &str| part == ".." || (part.starts_with('.') && part.contains(['*', '?', '[']));
        if path.text.starts_with('/') || path.text.split('/').any(may_climb) {
            let problem =
                Problem::new(format!("`{}` is outside the job's folder", path.text)).at(path.spot.place());
            return Err(problem
                .hint("name one of `spec.files`; `read` can also name a URL, or a path on a shared volume"));
        }
        path.base = PathBuf::from(folder);
    }
    Ok(())
}
