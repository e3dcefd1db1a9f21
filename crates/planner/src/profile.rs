//! What the planner knows about a target.

use std::path::{Component, Path, PathBuf};

use launcher_jobfile::JobDefinition;
use launcher_model::{Location, Needs, OptionSecrets, Problem, limits};

/// A target as one configuration sets it up. It holds facts, so that no code has to ask which target it is.
#[derive(Clone, Debug)]
pub struct TargetProfile {
    pub name: &'static str,
    /// The prefix of the options that apply to this target alone.
    pub option_prefix: Option<&'static str>,
    pub file_system: FileSystem,
    pub images: Images,
    /// Whether a stage's `resources` decide which cores and GPUs its tasks get.
    pub applies_resources: bool,

    /// If the job's processes run on the client's machine, this is its number of cores.
    pub client_cores: Option<u32>,
    /// The TaskManagers' memory, if something other than the option sets it, such as a pod template.
    pub task_manager_memory: Option<u64>,
    /// The variables and files that TaskManagers get from the cluster's own secrets.
    pub mounted_secrets: OptionSecrets,
    /// Whether each process has all ports to itself, and must name the one that it uses before it starts.
    pub declares_ports: bool,
    /// Whether the nodes have Hadoop's libraries, and another engine follows its own rules for such a cluster.
    pub is_hadoop: bool,
}

/// Whether tasks run in container images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Images {
    Unsupported,
    /// Tasks run in the launcher's own image, unless their stage names one.
    LaunchersOwn,
    /// The configuration names an image for tasks.
    Configured,
}

/// How a target's files relate to the client's. URLs work on every target.
#[derive(Clone, Debug)]
pub struct FileSystem {
    /// Whether the job's processes see the client's files.
    pub is_shared_with_client: bool,
    /// The paths at which all of the job's processes mount volumes that outlast them.
    pub volumes: Vec<PathBuf>,
    /// This completes the hints "read from …" and "write to …".
    pub durable_storage: &'static str,
    /// This follows an absolute path on no volume, and says why a job cannot write there.
    pub why_not_writable: &'static str,
}

impl TargetProfile {
    /// A target that has none of the optional features.
    pub fn new(name: &'static str, file_system: FileSystem) -> Self {
        Self {
            name,
            option_prefix: None,
            file_system,
            images: Images::Unsupported,
            applies_resources: false,

            client_cores: None,
            task_manager_memory: None,
            mounted_secrets: OptionSecrets::default(),
            declares_ports: false,
            is_hadoop: false,
        }
    }

    /// Returns a warning for each stage that asks for what the target cannot give.
    pub fn warnings(&self, job: &JobDefinition) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for (stage, spot) in job.plan.stages.iter().zip(&job.spots) {
            let Needs { image, cpu, gpu, .. } = &stage.needs;
            let asked = [("`image`", image.is_some()), ("`cpu`", cpu.is_some()), ("`gpu`", gpu.is_some())];
            let asked: Vec<_> = asked.into_iter().filter(|&(_, is_set)| is_set).map(|(key, _)| key).collect();
            let (keys, hint) = if !self.applies_resources && !asked.is_empty() {
                (asked.join(" or "), "its tasks run with this machine's programs and devices")
            } else if self.images == Images::Unsupported && image.is_some() {
                ("`image`".to_owned(), "its tasks run with their node's programs")
            } else {
                continue;
            };
            let message =
                format!("the {} target does not apply the {keys} of stage {}", self.name, stage.name);
            warnings.push(Problem::new(message).at(spot.place()).hint(hint));
            if warnings.len() == limits::POOLS {
                break;
            }
        }
        warnings
    }
}

impl FileSystem {
    pub fn of_client() -> Self {
        Self { is_shared_with_client: true, ..Self::of_each_node() }
    }

    /// Each process sees the disk of the node that it happens to run on.
    pub fn of_each_node() -> Self {
        Self {
            is_shared_with_client: false,
            volumes: Vec::new(),
            durable_storage: "an hdfs:// URL or an object store",
            why_not_writable: "would be on whichever node runs a task",
        }
    }

    /// Whether the job's own processes can reach the path, so that nothing has to be shipped.
    pub fn holds(&self, path: &str) -> bool {
        Location::parse(path).is_url() || self.volume_of(path).is_some()
    }

    pub(crate) fn volume_of(&self, path: &str) -> Option<&Path> {
        let path = Path::new(path);
        if path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        // The innermost volume hides those around it.
        self.volumes.iter().filter(|volume| path.starts_with(volume)).max().map(PathBuf::as_path)
    }
}
