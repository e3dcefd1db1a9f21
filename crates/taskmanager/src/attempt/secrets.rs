//! Reading the job's secrets. The first task on a TaskManager does so, and the others wait for that.

use std::sync::LazyLock;
use std::time::Duration;

use launcher_model::{Outcome, TaskError, text};
use tokio::time::{sleep, timeout};

use super::Attempt;
use crate::secrets::Secrets;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Attempt {
    /// The secrets are empty until they have been read. That is safe, because no task runs before then.
    pub(crate) fn secrets(&self) -> &Secrets {
        static NONE: LazyLock<Secrets> = LazyLock::new(Secrets::default);
        self.task_manager.secrets.get().unwrap_or(&NONE)
    }

    pub(super) async fn await_secrets(&self) -> Result<(), Outcome> {
        let loading = self.task_manager.secrets.get_or_try_init(|| self.load_secrets());
        self.killed.run_until_cancelled(loading).await.ok_or(Outcome::Aborted)??;
        Ok(())
    }

    async fn load_secrets(&self) -> Result<Secrets, Outcome> {
        let may_take_long = self.assignment.plan.secrets().next().is_some();
        if may_take_long {
            self.task_manager.report_waiting_for("the job's secrets").await;
        }
        let mut cause = format!("{} gives no answer", self.task_manager.host.secrets_folder);
        let keep_trying = async {
            loop {
                match Secrets::load_for(self.task_manager.clone(), self.assignment.clone()).await {
                    Ok(secrets) => return secrets,
                    Err(error) => cause = error.to_string(),
                }
                sleep(RETRY_PAUSE).await;
            }
        };
        let limit = self.assignment.spec.settings.client_timeout;
        let loaded = timeout(limit, keep_trying).await;
        if may_take_long {
            self.task_manager.end_waiting().await;
        }
        loaded.map_err(|_| {
            let limit = text::duration(limit);
            Outcome::Fatal(TaskError::new(format!(
                "could not read the job's secrets within `client.timeout` ({limit}): {cause}"
            )))
        })
    }
}
