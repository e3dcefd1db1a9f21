//! One of Flink's processes, started by Flink's own scripts as a member of a standalone application cluster.

use std::path::{Path, PathBuf};
use std::{fs, io};

use launcher_config::value::{OptionType, Pairs};
use launcher_config::{Config, options};
use launcher_model::{Command, EnvValue, FlinkJob, FlinkRole, Outcome, TaskError};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{at, bundle};
use reqwest::Url;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::command::link_files;
use super::supervision::Wanted;
use super::{Attempt, STARTING};
use crate::feed::Feed;

/// Where Flink's images have it.
const USUAL_HOME: &str = "/opt/flink";
const CLASS_PATH: &str = "pipeline.classpaths";
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

impl Attempt {
    pub(super) async fn run_flink(
        &self,
        job: &FlinkJob,
        role: FlinkRole,
        over: &CancellationToken,
    ) -> Result<(), Outcome> {
        let home = self.flink_home();
        if !home.join("bin/standalone-job.sh").is_file() {
            let cause = format!(
                "found no Flink in {}; use an image with Flink, or set $FLINK_HOME to it",
                home.display()
            );
            return Err(Outcome::Fatal(TaskError::new(cause)));
        }
        let invocation =
            block_in_place(|| self.prepare_flink(job, role, &home)).map_err(self.failed(STARTING))?;
        self.execute(&Command::Flink(role), invocation, Feed::default(), Wanted::default(), over).await
    }

    fn flink_home(&self) -> PathBuf {
        let shipped = bundle::flink_home(&self.node.unpacked_folder());
        let given = std::env::var_os("FLINK_HOME").map_or(USUAL_HOME.into(), PathBuf::from);
        std::path::absolute(if shipped.exists() { shipped } else { given }).unwrap_or_default()
    }

    fn prepare_flink(
        &self,
        job: &FlinkJob,
        role: FlinkRole,
        home: &Path,
    ) -> io::Result<tokio::process::Command> {
        let [work, conf, scratch] = ["work", "conf", "tmp"].map(|name| self.folder().join(name));
        link_files(&bundle::files_folder(&self.node.unpacked_folder()), &[], &work)?;
        [&conf, &scratch].into_iter().try_for_each(fs::create_dir)?;
        // The installation's other files set up logging.
        for file in fs::read_dir(home.join("conf")).map_err(at(home.join("conf").display()))? {
            let file = file?;
            if !["config.yaml", "flink-conf.yaml"].iter().any(|name| file.file_name() == *name) {
                std::os::unix::fs::symlink(file.path(), conf.join(file.file_name()))?;
            }
        }
        let mut config = self.flink_config(job, role, home, &scratch)?;
        let given = config.get(CLASS_PATH).and_then(|list| Vec::<String>::parse(list)).unwrap_or_default();
        let class_path = [given, self.class_path(job, &work)?].concat();
        config.extend((!class_path.is_empty()).then(|| (CLASS_PATH.to_owned(), class_path.join(";"))));
        fs::write(conf.join("config.yaml"), serde_yaml::to_string(&config).map_err(io::Error::other)?)?;

        let script =
            if role == FlinkRole::JobManager { "bin/standalone-job.sh" } else { "bin/taskmanager.sh" };
        let directory = job.working_directory.as_ref().map_or(work.clone(), PathBuf::from);
        let mut invocation = self.invocation(&Command::Flink(role), home.join(script), &directory);
        for (name, value) in &self.stage().env {
            if let EnvValue::Text(text) = value {
                invocation.env(name, text);
            }
        }
        invocation.env("FLINK_CONF_DIR", conf).env("FLINK_LOG_DIR", &scratch).env("FLINK_PID_DIR", &scratch);
        // The scripts' helpers would reserve a quarter of the machine, and YARN kills for virtual memory by default.
        let (memory, given) =
            (self.job.pool_of(role.stage()).memory, std::env::var(JAVA_OPTIONS).unwrap_or_default());
        invocation
            .env(JAVA_OPTIONS, format!("-XX:MaxRAM={memory} -XX:CompressedClassSpaceSize=256m {given}"));
        invocation.arg("start-foreground");
        if role == FlinkRole::JobManager {
            let jar = url_path(&bundle::executable(&self.node.unpacked_folder(), &job.jar))?;
            invocation.args(["--job-id", &self.flink.job_id, "--jars", &format!("local://{jar}")]);
            invocation.args(job.class.iter().flat_map(|class| ["--job-classname", class]));
            // The entry point would override these options with its flags' defaults.
            invocation.args(
                config
                    .get(options::RESTORE_PATH.0.key)
                    .into_iter()
                    .flat_map(|path| ["--fromSavepoint", path]),
            );
            let ignores_state = config
                .get(options::IGNORE_UNCLAIMED_STATE.0.key)
                .filter(|it| it.eq_ignore_ascii_case("true"));
            invocation.args(ignores_state.map(|_| "--allowNonRestoredState")).arg("--").args(&job.arguments);
        }
        Ok(invocation)
    }

    /// The jars among the shipped files. Only on a cluster is the working directory theirs, under another name for each process.
    fn class_path(&self, job: &FlinkJob, work: &Path) -> io::Result<Vec<String>> {
        let (folder, mut urls) = (format!("{}/", url_path(work)?), Vec::new());
        for entry in WalkDir::new(work).sort_by_file_name() {
            let path = url_path(entry?.path())?;
            let relative = path.strip_prefix(&folder).filter(|_| job.working_directory.is_none());
            urls.extend(path.ends_with(".jar").then(|| format!("file:{}", relative.unwrap_or(&path))));
        }
        Ok(urls)
    }

    /// Low to high: our defaults, the installation's options, the job's, and what makes the processes one cluster.
    fn flink_config(
        &self,
        job: &FlinkJob,
        role: FlinkRole,
        home: &Path,
        scratch: &Path,
    ) -> io::Result<Pairs> {
        let (endpoint, scratch) = (self.node.flink_endpoint(job)?, scratch.display().to_string());
        let defaults = [
            // The processes start together, so a TaskManager's first call often comes too early.
            ("cluster.registration.error-delay", "500"),
            ("execution.submit-failed-job-on-application-error", "true"),
            ("high-availability.cluster-id", &self.flink.job_id),
            ("io.tmp.dirs", &scratch),
            ("jobmanager.archive.fs.dir", &format!("file://{}", endpoint.archive.display())),
            // After this time, Flink would fail the job at once for a TaskManager that is being replaced.
            ("resourcemanager.standalone.start-up-time", "17280000000"),
            ("web.refresh-interval", "500"),
            ("web.tmpdir", &scratch),
        ];
        let installed = Config::load(Some(&home.join("conf")))
            .map_err(|problem| io::Error::other(problem.to_reason()))?;
        let (own_host, _) = split_address(&self.job.order.address);
        let (master_host, master_port) = match role {
            FlinkRole::JobManager => (own_host, &*endpoint.rpc_port.to_string()),
            FlinkRole::TaskManager => split_address(&self.flink.job_manager),
        };
        let rest_port = endpoint.rest_port.to_string();
        let required = [
            // The process ends only once `main` has, which no REST call tells.
            ("execution.shutdown-on-application-finish", "true"),
            ("jobmanager.bind-host", own_host),
            ("jobmanager.rpc.address", master_host),
            ("jobmanager.rpc.port", master_port),
            ("rest.address", own_host),
            ("rest.bind-address", &endpoint.rest_address),
            ("rest.bind-port", &rest_port),
            ("rest.port", &rest_port),
            ("taskmanager.bind-host", own_host),
            ("taskmanager.host", own_host),
            ("taskmanager.resource-id", &format!("{}-{}", self.node.options.name, self.running.number)),
        ];
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let layers = defaults.map(owned).into_iter().chain(installed.for_flink()).chain(job.config.clone());
        Ok(layers.chain(required.map(owned)).collect())
    }
}

/// Flink splits lists of URLs at commas and semicolons.
fn url_path(path: &Path) -> io::Result<String> {
    let url = Url::from_file_path(std::path::absolute(path)?).map_err(|()| io::ErrorKind::InvalidFilename)?;
    Ok(url.path().replace(',', "%2C").replace(';', "%3B"))
}

fn split_address(address: &str) -> (&str, &str) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port)
}
