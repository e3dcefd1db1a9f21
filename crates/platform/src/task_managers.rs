//! Starting, watching and stopping one job's TaskManagers.

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use launcher_model::{JobId, PoolId};

/// This variable tells a TaskManager its name. Its tasks inherit it.
pub const NAME_VARIABLE: &str = "LAUNCHER_TASK_MANAGER";

/// No name is used twice, since each JobManager counts under its own epoch. Nothing parses these names.
pub fn task_manager_name(job: &JobId, epoch: u32, serial: u32, pool: PoolId) -> String {
    let name = format!("{job}-tm-{epoch}-{serial}");
    if pool == 0 { name } else { format!("{name}-p{pool}") }
}

/// Where a target runs one job's TaskManagers.
#[async_trait]
pub trait Platform: Send + Sync {
    /// Lists all TaskManagers at once, and then tells of each change. An error says why they cannot be seen just now.
    /// The stream never ends.
    fn watch(&self) -> BoxStream<'static, Result<Listing, String>>;

    /// Succeeds if a TaskManager of that name exists already.
    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError>;

    /// Ends the TaskManager and removes what it left. Succeeds if it is gone already.
    async fn stop(&self, name: &str) -> Result<(), String>;

    /// Resolves once someone has deleted the whole job. It is `None` where a job's processes would not hear of that.
    fn deletion(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }
}

/// News of a job's TaskManagers. Listing all costs time for each of them, so it should be rare in a large fleet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    All(Vec<Instance>),
    /// This one is new, or may have changed.
    One(Instance),
    /// The one of this name no longer exists.
    Gone(String),
}

/// A TaskManager as its platform sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub name: String,
    pub pool: PoolId,
    pub host: Option<String>,
    /// This is often known before the process runs.
    pub address: Option<String>,
    pub state: InstanceState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InstanceState {
    /// It waits for something that comes by itself: its turn, a node or its image.
    Queued {
        reason: String,
    },
    Starting {
        obstacle: Option<String>,
    },
    Running,
    /// It has been told to stop, and still runs.
    Leaving {
        cause: String,
    },
    /// The platform has ended it for reasons of its own, which say nothing against the job.
    Evicted {
        cause: String,
    },
    Ended {
        cause: String,
        exhausted: Option<Exhausted>,
    },
}

/// A limit that the TaskManager's tasks ran into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exhausted {
    Memory,
    /// It was killed and the platform gives no reason, as some do when a whole container runs out of memory.
    LikelyMemory,
    /// Virtual memory, whose limit is a multiple of the memory's.
    AddressSpace,
    /// The text is the platform's own, and gives the limit.
    Disk(String),
}

#[derive(Clone, Debug)]
pub enum StartError {
    /// A quota is full.
    Queued(String),
    /// It may work later, as when the platform is away.
    Delayed(String),
    Refused(String),
}
