//! Builds the configuration of one of Flink's processes.

use std::io;
use std::path::Path;

use launcher_config::value::{OptionType, Pairs};
use launcher_config::{Config, options};
use launcher_model::Problem;

use super::class_path::ClassPath;
use super::{FlinkProcess, tls};
use crate::config::{for_flink, is_for_java};
use crate::installation::Version;
use crate::job::FlinkRole;
use crate::planning::ShippedFiles;

const USER_CLASS_PATH: &str = "pipeline.classpaths";
const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

impl FlinkProcess<'_> {
    /// Each layer overrides the one before: our defaults, the installation's options, the job's options, and the
    /// options that join the processes into one cluster.
    pub(super) fn config(&self, class_path: &ClassPath) -> io::Result<Pairs> {
        let mut config = self.defaults();
        config.extend(self.installed().map_err(|problem| io::Error::other(problem.to_reason()))?);
        config.extend(self.job.config.clone());
        config.extend(self.required());

        let mut urls =
            config.get(USER_CLASS_PATH).and_then(|list| Vec::<String>::parse(list)).unwrap_or_default();
        urls.extend(class_path.user_urls.iter().cloned());
        if !urls.is_empty() {
            config.insert(USER_CLASS_PATH.to_owned(), urls.join(";"));
        }
        for (option, file) in ShippedFiles(&self.bundle).kerberos() {
            if file.exists() {
                config.insert(option.key.to_owned(), file.display().to_string());
            }
        }
        // On YARN, a JVM's flags name the container's log folder in this way.
        for (_, flags) in config.iter_mut().filter(|(key, _)| is_for_java(key)) {
            *flags = flags.replace("<LOG_DIR>", &self.log_folder().to_string_lossy());
        }
        adapt_to_version(&mut config, self.flink.version);
        tls::configure(
            &mut config,
            self.job.rest_access,
            self.attempt.host().network.credentials(),
            &self.folder,
        )?;
        Ok(config)
    }

    fn defaults(&self) -> Pairs {
        let scratch = self.scratch_folder().display().to_string();
        let disks: Vec<_> =
            self.attempt.host().node.scratch_folders.iter().map(|folder| folder.to_string_lossy()).collect();
        let mut config = pairs([
            // The processes start together, so a TaskManager's first call often comes too early.
            ("cluster.registration.error-delay", "500"),
            (
                "execution.submit-failed-job-on-application-error",
                &(!self.job.allows_several_jobs).to_string(),
            ),
            ("high-availability.cluster-id", &self.launch.job_id),
            // With high availability, Flink's JobManager listens here in place of `jobmanager.rpc.port`.
            ("high-availability.jobmanager.port", &self.endpoint.rpc_port.to_string()),
            ("io.tmp.dirs", &if disks.is_empty() { scratch.clone() } else { disks.join(",") }),
            ("jobmanager.archive.fs.dir", &format!("file://{}", self.endpoint.archive.display())),
            // After this time, Flink would fail the job at once for a TaskManager that is being replaced.
            ("resourcemanager.standalone.start-up-time", "17280000000"),
            // The launcher passes on only requests that change nothing.
            ("web.cancel.enable", "false"),
            ("web.refresh-interval", "500"),
            ("web.tmpdir", &scratch),
        ]);
        // Flink's high availability on Kubernetes needs these two, and a pod that has a token.
        if let Ok(namespace) = std::fs::read_to_string(NAMESPACE_FILE) {
            let cluster = format!("flink-{}", self.launch.job_id);
            config.extend(pairs([
                ("kubernetes.cluster-id", &cluster),
                ("kubernetes.namespace", namespace.trim()),
            ]));
        }
        config
    }

    /// Flink reads one configuration directory, so the installation's counts only if the client had none.
    fn installed(&self) -> Result<Pairs, Problem> {
        let directory = self.flink.home.join("conf");
        let mut config = Config::load(if self.job.has_whole_config { None } else { Some(&directory) })?;
        if self.job.is_in_image
            && let Some(lines) = self.variable("FLINK_PROPERTIES")
        {
            config.merge_legacy(Path::new("$FLINK_PROPERTIES"), &lines)?;
        }
        let mut passed = for_flink(&config);
        // These name files where the installation is, and not on the client.
        for key in [options::KEYTAB.key, options::KRB5_CONF.key] {
            passed.extend(config.text(key).map(|path| (key.to_owned(), path.to_owned())));
        }
        Ok(passed)
    }

    fn required(&self) -> Pairs {
        let endpoint = &self.endpoint;
        let (own_host, _) = split_address(self.attempt.own_address());
        let rpc_port = endpoint.rpc_port.to_string();
        let (master_host, master_port) = match self.role {
            FlinkRole::JobManager => (own_host, rpc_port.as_str()),
            FlinkRole::TaskManager => split_address(&self.launch.job_manager),
        };
        let rest_port = endpoint.rest_port.to_string();
        pairs([
            // The job's log, and the cause of an exit, come from what the process prints.
            ("env.stdout-err.redirect-to-file", "false"),
            // No REST call tells when `main` has returned, so the process must show that by exiting.
            ("execution.shutdown-on-application-finish", "true"),
            ("jobmanager.rpc.port", master_port),
            ("jobmanager.bind-host", own_host),
            ("jobmanager.rpc.address", master_host),
            ("rest.address", own_host),
            ("rest.bind-address", &endpoint.rest_address),
            ("rest.bind-port", &rest_port),
            ("rest.port", &rest_port),
            ("taskmanager.bind-host", own_host),
            ("taskmanager.host", own_host),
            (
                "taskmanager.resource-id",
                &format!("{}-{}", self.attempt.host().name, self.attempt.running.number),
            ),
        ])
    }
}

/// Keeps a key that was renamed from being lost in silence.
fn adapt_to_version(config: &mut Pairs, version: Version) {
    if version < Version::NESTABLE_KEYS {
        // The launcher restarts Flink's JobManager under either name, so Flink must know of it too.
        if let Some(kind) = config.shift_remove("high-availability.type") {
            config.insert("high-availability".to_owned(), kind);
        }
    } else if let Some(older) = config.shift_remove("env.java.opts") {
        // The stock file sets the newer key, with flags that Java 17 needs, and that key would win.
        let all = config.entry("env.java.opts.all".to_owned()).or_default();
        *all = format!("{all} {older}").trim().to_owned();
    }
}

fn pairs<const N: usize>(settings: [(&str, &str); N]) -> Pairs {
    settings.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn split_address(address: &str) -> (&str, &str) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port)
}
