//! A client's calls to the ResourceManager, which submit, watch and kill applications.

use std::time::Duration;

use launcher_model::Problem;
use tokio::sync::Mutex;

use crate::ipc::Channel;
use crate::proto::{
    Application, ApplicationId, Done, KillRequest, NewApplication, Nothing, Report, ReportReply,
    ReportRequest, SubmitRequest,
};
use crate::{Context, Error};

const PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
const NOT_FOUND: &str = "ApplicationNotFoundException";
const KILL_TRIES: usize = 100;

pub struct YarnClient {
    channel: Mutex<Channel>,
}

impl YarnClient {
    /// The client connects on first use.
    pub fn new(context: &Context) -> Result<Self, Problem> {
        let addresses = context.config.resource_managers("address", 8032)?;
        let credentials = context.resource_manager_credentials()?;
        let channel = context.channel("the ResourceManager", PROTOCOL, addresses, credentials);
        Ok(Self { channel: Mutex::new(channel) })
    }

    pub async fn new_application(&self) -> Result<NewApplication, Error> {
        self.channel.lock().await.call("getNewApplication", &Nothing {}).await
    }

    /// Submitting an id again does nothing. A queue's refusal may show only in the report.
    pub async fn submit(&self, application: Application) -> Result<(), Error> {
        let request = SubmitRequest { application };
        self.channel.lock().await.call::<Nothing>("submitApplication", &request).await?;
        Ok(())
    }

    /// Returns `None` if the application was never submitted, or if YARN has forgotten it.
    pub async fn report(&self, id: ApplicationId) -> Result<Option<Report>, Error> {
        let request = ReportRequest { id };
        match self.channel.lock().await.call::<ReportReply>("getApplicationReport", &request).await {
            Err(error) if error.is_exception(NOT_FOUND) => Ok(None),
            reply => Ok(Some(reply?.report)),
        }
    }

    /// Killing an application that has ended, or that YARN does not know, is no error.
    pub async fn kill(&self, id: ApplicationId, reason: &str) -> Result<(), Error> {
        let request = KillRequest { id, reason: reason.to_owned() };
        for _ in 0..KILL_TRIES {
            match self.channel.lock().await.call("forceKillApplication", &request).await {
                Ok(Done { is_done: false }) => {}
                Err(error) if !error.is_exception(NOT_FOUND) => return Err(error),
                _ => return Ok(()),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(Error::Unreachable(Problem::new(format!("YARN has not killed {id} yet")).hint("try again")))
    }
}
