use std::io::Write;
use std::sync::Arc;

use launcher_model::{Command, Demand, JobSpec, Plan, Pool, StageId};
use launcher_rpc::proto;
use launcher_runtime::process::own_binary;
use launcher_shuffle::Layout;

use crate::Runner;
use crate::node::Node;
use crate::shell::Shell;

/// The job, with all that is worked out once for its tasks.
pub struct Assignment {
    pub order: proto::Assignment,
    /// As it came, for a later JobManager.
    pub plan_json: Vec<u8>,
    pub spec: JobSpec,
    pub plan: Plan,
    pub layouts: Vec<Layout>,
    pub demands: Vec<Demand>,

    pub shell: Shell,
    /// The runner of each stage.
    pub runners: Vec<Arc<dyn Runner>>,
}

impl Assignment {
    /// Blocks.
    pub fn new(
        node: &Node,
        spec: JobSpec,
        order: proto::Assignment,
        plan_json: Vec<u8>,
    ) -> anyhow::Result<Self> {
        let plan: Plan = serde_json::from_slice(&plan_json)?;
        let shell = Shell::find();
        let commands = plan.stages.iter().map(|stage| (node.script_file(&stage.name), &stage.command));
        for (file, command) in commands.chain([(node.setup_script(), &plan.setup)]) {
            // A shell reads its script as it goes, so one that may be running is left alone.
            if let Some(Command::Script(script)) = command.as_ref().filter(|_| !file.exists()) {
                // The session of a JobManager that has just been replaced may be writing it too.
                let mut draft = tempfile::NamedTempFile::new_in(&node.host.work_folder)?;
                draft.write_all(shell.wrap(script, &own_binary()?).as_bytes())?;
                draft.persist(file)?;
            }
        }
        let demands = (0..plan.stages.len()).map(|stage| plan.demand_on(stage)).collect();
        let layouts = (0..plan.stages.len()).map(|stage| Layout::of(&plan, stage)).collect();

        let runners = plan.stages.iter().map(|stage| node.runner_of(stage)).collect::<anyhow::Result<_>>()?;
        Ok(Self { runners, order, plan_json, spec, plan, layouts, demands, shell })
    }

    pub fn pool_of(&self, stage: StageId) -> &Pool {
        &self.spec.settings.pools[self.plan.stages[stage].pool]
    }

    /// What a task may buffer for a sort, and again for its output. The rest is its command's.
    pub fn buffer_bytes(&self, stage: StageId) -> usize {
        let pool = self.pool_of(stage);
        (pool.memory / u64::from(pool.slots) / 8).clamp(1 << 20, 256 << 20) as usize
    }
}
