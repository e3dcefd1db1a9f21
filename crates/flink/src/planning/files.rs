//! What a Flink job ships beside the user's files: its jar, Flink itself, the set-up of its logs, and its keytab.

use std::path::{Path, PathBuf};

use launcher_config::Config;
use launcher_config::options::{self, Optional};
use launcher_jobfile::JobDefinition;
use launcher_model::Problem;
use launcher_planner::{Images, Paths, TargetProfile};
use launcher_runtime::environment::path_variable;
use launcher_storage::bundle;

use crate::config::KEYTAB_ON_NODES;
use crate::installation::{Installation, Version, name_of};
use crate::job::FlinkJob;

const HOME: &str = "FLINK_HOME";
const KERBEROS_FILES: [&Optional<PathBuf>; 2] = [&options::KEYTAB, &options::KRB5_CONF];

/// Where Flink's part is in an unpacked bundle.
pub struct ShippedFiles<'a>(pub &'a Path);

impl ShippedFiles<'_> {
    pub fn home(&self) -> PathBuf {
        self.0.join("flink")
    }

    /// This has the files for logging from the client's configuration directory.
    pub fn logging(&self) -> PathBuf {
        self.0.join("flink-logging")
    }

    /// Returns each option for Kerberos, with the place of its file if that was shipped.
    pub fn kerberos(&self) -> [(&'static Optional<PathBuf>, PathBuf); 2] {
        KERBEROS_FILES.map(|option| (option, self.0.join("flink-kerberos").join(option.key)))
    }
}

pub fn config_directory() -> Option<PathBuf> {
    path_variable("FLINK_CONF_DIR").or_else(|| Some(path_variable(HOME)?.join("conf")))
}

pub fn has_config_file() -> bool {
    config_directory().is_some_and(|folder| {
        ["flink-conf.yaml", "config.yaml"].iter().any(|name| folder.join(name).exists())
    })
}

pub fn client_installation() -> Result<Installation, Problem> {
    let home = path_variable(HOME).ok_or_else(|| {
        Problem::new("a Flink job needs $FLINK_HOME")
            .hint("set it to the folder of a Flink installation, which holds `bin` and `lib`")
    })?;
    Installation::at(home)
}

fn uses_client_installation(config: &Config, target: &TargetProfile) -> bool {
    target.images == Images::Unsupported && !config.pairs(&options::TASK_MANAGER_ENV).contains_key(HOME)
}

/// Refuses a Flink that cannot run, as far as the client can see it. The job's processes check it again.
pub fn check_installation(config: &Config, target: &TargetProfile) -> Result<(), Problem> {
    if uses_client_installation(config, target) {
        return client_installation().map(drop);
    }
    if target.images == Images::LaunchersOwn {
        return Err(Problem::new("a Flink job needs an image with Flink")
            .hint("name it in `kubernetes.container.image.ref`, such as `flink:2.3-java17`"));
    }
    // Only the tags of the official image are known to be versions of Flink.
    if target.images == Images::Configured
        && let Some(image) = config.find(&options::TASK_IMAGE)
        && let Some(tag) = ["flink:", "apache/flink:"].iter().find_map(|name| image.0.strip_prefix(name))
        && let Some(version) = Version::parse(tag)
    {
        version.check(&format!("the image {}", image.0))?;
    }
    Ok(())
}

/// Returns the file that an option names, if the job takes that from the client.
fn client_file(job: &JobDefinition, config: &Config, option: &Optional<PathBuf>) -> Option<PathBuf> {
    config.path(option).filter(|file| !job.is_untrusted && file.is_file())
}

fn may_leave_client(config: &Config, target: &TargetProfile, option: &Optional<PathBuf>) -> bool {
    // A job for another user would hand that user the keytab of whoever submits it.
    let is_for_another_user = target.is_hadoop && path_variable("HADOOP_PROXY_USER").is_some();
    option.key != options::KEYTAB.key || (config.get(&options::YARN_SHIPS_KEYTAB) && !is_for_another_user)
}

/// Returns the options for Kerberos whose files are not shipped, since the processes have them already.
pub fn kerberos_paths(job: &JobDefinition, config: &Config, target: &TargetProfile) -> Vec<(String, String)> {
    let mut paths = Vec::new();
    for option in KERBEROS_FILES {
        let path = match client_file(job, config, option) {
            Some(file) if target.file_system.is_shared_with_client => Some(file),
            Some(_) if may_leave_client(config, target, option) => None,
            Some(_) => config.text(KEYTAB_ON_NODES).map(PathBuf::from),
            // A pod may have mounted it.
            None => config.find(option),
        };
        paths.extend(path.map(|path| (option.key.to_owned(), path.display().to_string())));
    }
    paths
}

pub fn add_files(
    job: &JobDefinition,
    config: &Config,
    target: &TargetProfile,
    paths: &mut Paths<'_>,
) -> Result<(), Problem> {
    let shipped = ShippedFiles(Path::new(""));
    if let Some(jar) = job.engine_files.first() {
        let file = jar.base.join(&jar.text);
        check_jar(&file)?;
        paths.add_as(&file, &bundle::executable(Path::new(""), &FlinkJob::of(&job.plan).jar))?;
    }
    if !job.is_untrusted {
        for file in logging_files() {
            paths.add_as(&file, &shipped.logging().join(name_of(&file)))?;
        }
    }
    if target.file_system.is_shared_with_client {
        return Ok(());
    }
    for (option, name) in shipped.kerberos() {
        if may_leave_client(config, target, option)
            && let Some(file) = client_file(job, config, option)
        {
            paths.add_as(&file, &name)?;
        }
    }
    if uses_client_installation(config, target) {
        let home = client_installation()?.home;
        for part in ["bin", "conf", "lib", "plugins", "usrlib"] {
            if home.join(part).exists() {
                paths.add_as(&home.join(part), &shipped.home().join(part))?;
            }
        }
    }
    Ok(())
}

fn logging_files() -> Vec<PathBuf> {
    let Some(directory) = config_directory() else { return Vec::new() };
    let files = ["log4j-console.properties", "logback-console.xml"].map(|name| directory.join(name));
    files.into_iter().filter(|file| file.is_file()).collect()
}

fn check_jar(file: &Path) -> Result<(), Problem> {
    let mut start = [0; 2];
    let read = std::fs::File::open(file).and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    match read {
        Err(error) => {
            Err(Problem::new(format!("cannot read {}: {error}", file.display())).hint("check the path"))
        }
        // A jar may begin with a script that starts it.
        Ok(_) if &start == b"PK" || &start == b"#!" => Ok(()),
        Ok(_) => {
            Err(Problem::new(format!("{} is not a jar", file.display())).hint("build or download it again"))
        }
    }
}
