//! An ApplicationMaster's calls to the ResourceManager and to the NodeManagers.

use std::time::Duration;

use launcher_model::Problem;

use crate::ipc::{Channel, Credentials};
use crate::proto::start_request::Start;
use crate::proto::{
    AllocateReply, AllocateRequest, Container, Done, FinalStatus, FinishRequest, Launch, RegisterReply,
    RegisterRequest, StartReply, StartRequest, Token,
};
use crate::{Context, Error};

const SCHEDULER_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
const NODE_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";
const NOT_REGISTERED: &str = "ApplicationMasterNotRegisteredException";

pub struct ApplicationMasterClient {
    channel: Channel,
    registration: RegisterRequest,
    /// The id of the last reply. It is `None` until we have registered with the active ResourceManager.
    response_id: Option<i32>,
    has_registered: bool,
}

/// The outcome of a heartbeat.
pub enum HeartbeatReply {
    /// We had to register in place of sending the request. This ResourceManager knows none of the earlier asks
    /// and releases.
    Registered(RegisterReply),
    Allocated(AllocateReply),
}

impl ApplicationMasterClient {
    pub fn new(context: &Context, token: Token, registration: RegisterRequest) -> Result<Self, Problem> {
        let addresses = context.config.resource_managers("scheduler.address", 8030)?;
        let channel =
            context.channel("the ResourceManager", SCHEDULER_PROTOCOL, addresses, Credentials::Token(token));
        Ok(Self { channel, registration, response_id: None, has_registered: false })
    }

    /// After an error, send the same request again: the ResourceManager may have taken it, and would ignore another.
    pub async fn heartbeat(&mut self, mut request: AllocateRequest) -> Result<HeartbeatReply, Error> {
        let Some(response_id) = self.response_id else {
            return self.register().await.map(HeartbeatReply::Registered);
        };
        request.response_id = response_id;
        let reply: AllocateReply = match self.channel.call("allocate", &request).await {
            Err(error) if error.is_exception(NOT_REGISTERED) => {
                return self.register().await.map(HeartbeatReply::Registered);
            }
            reply => reply?,
        };
        self.response_id = Some(reply.response_id);
        if let Some(token) = reply.next_token.clone() {
            self.channel.service.credentials = Credentials::Token(token);
        }
        Ok(HeartbeatReply::Allocated(reply))
    }

    /// Whether an error means that this attempt is over.
    pub fn is_attempt_over(error: &Error) -> bool {
        let classes = [
            "ApplicationAttemptNotFoundException",
            "InvalidToken",
            "InvalidApplicationMasterRequestException",
        ];
        classes.iter().any(|class| error.is_exception(class))
    }

    async fn register(&mut self) -> Result<RegisterReply, Error> {
        self.response_id = None;
        let reply = match self.channel.call("registerApplicationMaster", &self.registration).await {
            // The reply to an earlier try was lost. We need only the reply to the very first registration.
            Err(Error::Remote { message, .. })
                if self.has_registered && message.contains("already registered") =>
            {
                RegisterReply::default()
            }
            reply => reply?,
        };
        self.response_id = Some(0);
        self.has_registered = true;
        Ok(reply)
    }

    /// Unregisters the application. YARN then starts no further attempt, and ends the containers once we exit.
    pub async fn finish(&mut self, status: FinalStatus, diagnostics: &str) -> Result<(), Error> {
        let request = FinishRequest { diagnostics: diagnostics.to_owned(), status: status.into() };
        loop {
            match self.channel.call("finishApplicationMaster", &request).await {
                Ok(Done { is_done: true }) => return Ok(()),
                Ok(_) => tokio::time::sleep(Duration::from_millis(10)).await,
                Err(error) if error.is_exception(NOT_REGISTERED) => _ = self.register().await?,
                Err(error) => return Err(error),
            }
        }
    }
}

/// Success means that the NodeManager has accepted the container, not that it runs.
pub async fn start_container(
    context: &Context,
    container: Container,
    node_token: Token,
    launch: Launch,
) -> Result<(), Error> {
    let addresses = vec![container.node.to_string()];
    let mut channel =
        context.channel("the NodeManager", NODE_PROTOCOL, addresses, Credentials::Token(node_token));
    let request = StartRequest { starts: vec![Start { launch, token: container.token }] };
    let reply: StartReply = channel.call("startContainers", &request).await?;
    match reply.failures.first() {
        Some(failure) => Err(Error::remote(&failure.exception.class, &failure.exception.message)),
        None => Ok(()),
    }
}
