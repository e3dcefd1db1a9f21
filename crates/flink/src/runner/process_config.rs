//! Builds the `config.yaml` of one of Flink's processes.

use std::io;
use std::path::Path;

use launcher_config::Config;
use launcher_config::value::Pairs;

use super::FlinkProcess;
use crate::config::for_flink;
use crate::job::FlinkRole;

impl FlinkProcess<'_> {
    /// Each layer overrides the one before: our defaults, the installation's options, the job's options, and the
    /// options that join the processes into one cluster.
    pub(super) fn config(&self, scratch: &Path) -> io::Result<Pairs> {
        let endpoint = &self.endpoint;
        let scratch = scratch.display().to_string();
        let defaults = [
            // The processes start together, so a TaskManager's first call often comes too early.
            ("cluster.registration.error-delay", "500"),
            ("execution.submit-failed-job-on-application-error", "true"),
            ("high-availability.cluster-id", &self.launch.job_id),
            ("io.tmp.dirs", &scratch),
            ("jobmanager.archive.fs.dir", &format!("file://{}", endpoint.archive.display())),
            // After this time, Flink would fail the job at once for a TaskManager that is being replaced.
            ("resourcemanager.standalone.start-up-time", "17280000000"),
            ("web.refresh-interval", "500"),
            ("web.tmpdir", &scratch),
        ];
        let installed = Config::load(Some(&self.home.join("conf")))
            .map_err(|problem| io::Error::other(problem.to_reason()))?;
        let (own_host, _) = split_address(self.attempt.own_address());
        let (master_host, master_port) = match self.role {
            FlinkRole::JobManager => (own_host, &*endpoint.rpc_port.to_string()),
            FlinkRole::TaskManager => split_address(&self.launch.job_manager),
        };
        let rest_port = endpoint.rest_port.to_string();
        let required = [
            // No REST call tells when `main` has returned, so the process must show that by exiting.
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
            (
                "taskmanager.resource-id",
                &format!("{}-{}", self.attempt.host().name, self.attempt.running.number),
            ),
        ];
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let mut config = Pairs::from(defaults.map(owned));
        config.extend(for_flink(&installed));
        config.extend(self.job.config.clone());
        config.extend(required.map(owned));
        Ok(config)
    }
}

fn split_address(address: &str) -> (&str, &str) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port)
}
