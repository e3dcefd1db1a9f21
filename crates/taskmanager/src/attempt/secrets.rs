//! Reading the job's secrets. The first task on a TaskManager does so, and the others wait for that.

use std::sync::LazyLock;
use std::time::Duration;

use launcher_model::{Outcome, Stage, TaskError, text};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::{Attempt, joined};
use crate::secrets::Secrets;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Attempt {
    /// Before they are read there are none, and no task has run that could have shown one.
    pub(crate) fn secrets(&self) -> &Secrets {
        static NONE: LazyLock<Secrets> = LazyLock::new(Secrets::default);
        self.node.secrets.get().unwrap_or(&NONE)
    }

    pub(super) async fn await_secrets(&self) -> Result<(), Outcome> {
        let loading = self.node.secrets.get_or_try_init(|| self.load_secrets());
        self.killed.run_until_cancelled(loading).await.ok_or(Outcome::Aborted)?.map(drop)
    }

    async fn load_secrets(&self) -> Result<Secrets, Outcome> {
        let may_take_long = self.job.plan.stages.iter().flat_map(Stage::secrets).next().is_some();
        if may_take_long {
            self.node.say_waiting_for("the job's secrets").await;
        }
        let mut cause = format!("{} gives no answer", self.node.host.secrets_folder);
        let keep_trying = async {
            loop {
                let job = self.job.clone();
                let node = self.node.clone();
                let load = move || {
                    Secrets::load(
                        &node.host.stores,
                        &node.host.secrets_folder,
                        &job.plan,
                        &job.spec.settings.option_secrets,
                    )
                };
                match joined(spawn_blocking(load).await) {
                    Ok(secrets) => return secrets,
                    Err(error) => cause = error.to_string(),
                }
                sleep(RETRY_PAUSE).await;
            }
        };
        let limit = self.job.spec.settings.client_timeout;
        let loaded = timeout(limit, keep_trying).await;
        if may_take_long {
            self.node.end_waiting().await;
        }
        loaded.map_err(|_| {
            let limit = text::duration(limit);
            Outcome::Fatal(TaskError::new(format!(
                "could not read the job's secrets within `client.timeout` ({limit}): {cause}"
            )))
        })
    }
}
