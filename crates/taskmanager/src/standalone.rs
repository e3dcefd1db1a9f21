//! A TaskManager that takes its orders from its own process, with no JobManager and no network. A replay uses it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use launcher_model::{JobSpec, Plan, StageId, text};
use launcher_platform::TaskManagerHost;
use launcher_rpc::proto::{self, order, report};
use launcher_storage::archive::PackedFile;
use launcher_storage::bundle;
use tokio::sync::mpsc;
use tonic::Status;

use crate::assignment::Assignment;
use crate::task_manager::{Session, TaskManager};
use crate::{runner, session};

const QUEUED_REPORTS: usize = 256;
const LISTED_FILES: usize = 20;

/// The stage whose task a user is looking at. Its output goes to this process's stdout.
#[derive(Clone, Copy)]
pub struct Inspection {
    pub stage: StageId,
    pub opens_shell: bool,
}

pub struct Standalone {
    task_manager: Arc<TaskManager>,
    reports: mpsc::Receiver<Result<proto::Report, Status>>,
}

impl Standalone {
    /// The address that locations must give for this TaskManager.
    pub const ADDRESS: &str = "standalone";

    /// `run` is the run whose checkpoints it may read. This unpacks the bundle, so it blocks.
    pub fn new(
        host: TaskManagerHost,
        spec: JobSpec,
        run: String,
        plan: &Plan,
        bundle: &Path,
        inspection: Inspection,
    ) -> anyhow::Result<Self> {
        let task_manager = Arc::new(TaskManager::new(host, None, runner::built_in().into())?);
        bundle::unpack(bundle, &task_manager.unpacked_folder())?;
        let order = proto::Assignment { run, address: Self::ADDRESS.to_owned() };
        let assignment = Assignment::new(&task_manager, spec, order, serde_json::to_vec(plan)?)?;
        let (sender, reports) = mpsc::channel(QUEUED_REPORTS);
        let mut state = task_manager.state();
        state.assignment = Some(Arc::new(Assignment { inspection: Some(inspection), ..assignment }));
        state.session = Some(Session { reports: sender, ended: task_manager.stopping.child_token() });
        drop(state);
        Ok(Self { task_manager, reports })
    }

    pub fn order(&self, order: order::Kind) -> anyhow::Result<()> {
        session::apply(&self.task_manager, &mut self.task_manager.state(), order)
    }

    pub async fn next_report(&mut self) -> Option<report::Kind> {
        self.reports.recv().await?.ok()?.kind
    }

    /// No task outlives this call.
    pub async fn shut_down(&self) {
        self.task_manager.shut_down().await;
    }
}

pub fn list_files(files: &[PackedFile]) {
    for file in files.iter().take(LISTED_FILES) {
        _ = writeln!(
            io::stderr(),
            "The task left {} ({})",
            file.name.display(),
            text::size(file.len.unwrap_or(0))
        );
    }
    if files.len() > LISTED_FILES {
        _ = writeln!(io::stderr(), "and {}", text::count(files.len() - LISTED_FILES, "more file"));
    }
}
