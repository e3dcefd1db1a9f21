//! The targets and the engines that this binary offers. No other code lists them.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures::future::BoxFuture;
use launcher_config::Config;
use launcher_deployer::{Target, Targets};
use launcher_flink::{Flink, FlinkEngine, FlinkRunner};
use launcher_jobmanager::{Engine, StageEngine};
use launcher_model::Problem;
use launcher_planner::Engines;
use launcher_platform::{JobManagerExit, JobManagerHost, Servers, TaskManagerHost};
use launcher_rpc::Listener;

pub static TARGETS: LazyLock<Targets> = LazyLock::new(|| {
    Targets(vec![
        Box::new(launcher_target_local::Local),
        Box::new(launcher_target_kubernetes::Kubernetes),
        Box::new(launcher_target_yarn::Yarn),
    ])
});

pub const ENGINES: Engines = Engines(&[&Flink]);

/// The JobManager and the TaskManager, with the engine and the runner of each of [`ENGINES`].
pub struct AllServers;

#[async_trait]
impl Servers for AllServers {
    async fn job_manager(
        &self,
        host: JobManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<JobManagerExit> {
        let engine: &dyn Engine = match host.spec.engine.as_deref() {
            None => &StageEngine,
            Some(launcher_flink::NAME) => &FlinkEngine,
            Some(unknown) => {
                anyhow::bail!("this launcher has no engine `{unknown}`; use the client's version")
            }
        };
        launcher_jobmanager::run(host, listener, engine, stop).await
    }

    async fn task_manager(
        &self,
        host: TaskManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<()> {
        launcher_taskmanager::run(host, listener, vec![Arc::new(FlinkRunner::default())], stop).await
    }
}

pub fn choose_target(config: &Config) -> Result<&'static dyn Target, Problem> {
    launcher_flink::cli::refuse_session_target(config)?;
    TARGETS.choose(config)
}
