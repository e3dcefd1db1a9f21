//! The JobManager and the TaskManager of the contract's job.

use anyhow::{Context, bail};
use async_trait::async_trait;
use futures::StreamExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use launcher_model::{JobState, PrintedCopy, Record};
use launcher_platform::{JobManagerExit, JobManagerHost, Servers, TaskManagerHost, update};
use launcher_rpc::{Listener, Network, proto};
use tonic::Code;
use tonic::service::Routes;
use tonic::transport::Channel;

use crate::{TIMEOUT, platform, records};

pub const LOG_LINE: &str = r#"{"stage":"a","task":0,"attempt":0,"text":"from the contract"}"#;
pub const PRINTED: &[u8] = b"what the job printed";

pub struct ContractServers;

#[async_trait]
impl Servers for ContractServers {
    /// Runs its checks, and reports by setting the job running or failed. Then it waits for a cancellation.
    async fn job_manager(
        &self,
        host: JobManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<JobManagerExit> {
        let port = listener.port;
        let work = async {
            let claim = |record: &mut Record| {
                record.epoch += 1;
                record.job_manager_port = Some(port);
            };
            let record = update(&*host.records, claim).await?.context("the job has no record")?.record;
            let (state, reason) = match check_host(&host, &record).await {
                Ok(()) => {
                    update(&*host.records, |record| record.set_running(Timestamp::now())).await?;
                    host.records.watch().any(async |record| record.client.cancel_requested).await;
                    (JobState::Canceled, Record::CANCELLED.to_owned())
                }
                Err(error) => (JobState::Failed, format!("{error:#}")),
            };
            update(&*host.records, |record| record.end(state, Some(&reason), Timestamp::now())).await?;
            Ok(JobManagerExit::Ended(state))
        };
        tokio::select! {
            exit = work => exit,
            served = serve_nothing(&host.network, listener) => served.map(|()| JobManagerExit::Stopped),
            () = stop => Ok(JobManagerExit::Stopped),
        }
    }

    async fn task_manager(
        &self,
        host: TaskManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<()> {
        if host.name.ends_with(platform::FAILING_SUFFIX) {
            bail!(platform::LAST_WORDS);
        }
        tokio::select! {
            served = serve_nothing(&host.network, listener) => served,
            () = stop => Ok(()),
        }
    }
}

async fn check_host(host: &JobManagerHost, record: &Record) -> anyhow::Result<()> {
    records::check(&*host.records).await.context("the JobManager's record store")?;
    platform::check(host).await.context("the platform")?;
    // The client reads these two back.
    host.log.append(&format!("{LOG_LINE}\n"));
    host.log.flush().await;
    let file = host.work_folder.join("printed");
    std::fs::write(&file, PRINTED)?;
    Ok(host.printed.store(record, &printed_copy(), &file).await?)
}

pub fn printed_copy() -> PrintedCopy {
    PrintedCopy { len: PRINTED.len() as u64, digest: "0123".to_owned(), on_target: true, in_history: false }
}

/// Answers every call with "unimplemented", which shows a caller that it got through with the job's credentials.
async fn serve_nothing(network: &Network, listener: Listener) -> anyhow::Result<()> {
    Ok(network.server(TIMEOUT)?.serve_with_incoming(Routes::default(), listener.connections).await?)
}

pub async fn answers(channel: Channel) -> bool {
    let reply = launcher_rpc::task_manager_client(channel).get_plan(proto::Empty {}).await;
    reply.is_err_and(|status| status.code() == Code::Unimplemented)
}
