//! The job that a TaskManager works for: its plan, and what is derived from that once for all attempts.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use launcher_model::{Command, Demand, JobSpec, Plan};
use launcher_rpc::proto;
use launcher_runtime::binary::own_binary;
use launcher_shuffle::Layout;

use crate::Runner;
use crate::item_list::ItemList;
use crate::shell::Shell;
use crate::standalone::Inspection;
use crate::task_manager::TaskManager;

/// A stage's items, with the digest of the outputs that they are from. One task fetches them while the others wait.
type CachedList = tokio::sync::Mutex<Option<(u64, Arc<ItemList>)>>;

pub struct Assignment {
    pub order: proto::Assignment,
    /// The plan is also kept as it arrived, because a later JobManager may ask for it.
    pub packed_plan: Vec<u8>,
    pub spec: JobSpec,
    /// It lacks the splits, which come with each launch.
    pub plan: Plan,
    pub layouts: Vec<Layout>,
    pub demands: Vec<Demand>,
    pub item_lists: Vec<CachedList>,
    pub inspection: Option<Inspection>,
    pub shell: Shell,
    /// The runner of each stage.
    pub runners: Vec<Arc<dyn Runner>>,
}

impl Assignment {
    /// Parses the plan and writes its scripts to disk, so it blocks.
    pub fn new(
        task_manager: &TaskManager,
        spec: JobSpec,
        order: proto::Assignment,
        packed_plan: Vec<u8>,
    ) -> anyhow::Result<Self> {
        let plan: Plan =
            serde_json::from_slice(packed_plan.split(|&byte| byte == b'\n').next().unwrap_or_default())?;
        let shell = Shell::find();
        let work_folder = &task_manager.host.work_folder;
        for stage in &plan.stages {
            write_script(
                stage.command.as_ref(),
                &shell,
                &task_manager.script_file(&stage.name),
                work_folder,
            )?;
        }
        write_script(plan.setup.as_ref(), &shell, &task_manager.setup_script(), work_folder)?;
        let demands = (0..plan.stages.len()).map(|stage| plan.demand_on(stage)).collect();
        let layouts = (0..plan.stages.len()).map(|stage| Layout::of(&plan, stage)).collect();
        let runners =
            plan.stages.iter().map(|stage| task_manager.runner_of(stage)).collect::<anyhow::Result<_>>()?;
        let item_lists = plan.stages.iter().map(|_| CachedList::default()).collect();
        Ok(Self {
            runners,
            order,
            packed_plan,
            spec,
            plan,
            layouts,
            demands,
            item_lists,
            inspection: None,
            shell,
        })
    }
}

/// Writes `command` to `file`, if it is a script.
fn write_script(
    command: Option<&Command>,
    shell: &Shell,
    file: &Path,
    work_folder: &Path,
) -> anyhow::Result<()> {
    let Some(Command::Script(script)) = command else { return Ok(()) };
    // A shell reads its script as it goes, so one that may be running is left alone.
    if file.exists() {
        return Ok(());
    }
    // The file appears by a rename, because the session of a replaced JobManager may be writing it too.
    let mut draft = tempfile::NamedTempFile::new_in(work_folder)?;
    draft.write_all(shell.wrap(script, &own_binary()?).as_bytes())?;
    draft.persist(file)?;
    Ok(())
}
