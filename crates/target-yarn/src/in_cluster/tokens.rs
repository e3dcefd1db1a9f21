//! The ApplicationMaster's delegation tokens, which it replaces with new ones if the job has a keytab.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use launcher_hadoop::{Keytab, TokenRenewal, Tokens};
use tokio::sync::watch;

use super::environment::ContainerEnvironment;
use crate::shipment::{CLASS_PATH_VARIABLE, LongLogin};

const RETRY_PAUSE: Duration = Duration::from_secs(60);

/// The receiver always has the tokens that a new container should get.
pub async fn keep_fresh(
    environment: Arc<ContainerEnvironment>,
    mut first: Tokens,
) -> watch::Receiver<Tokens> {
    // YARN gives a later attempt the tokens of the submission, which may have expired by now.
    if let Some(login) = &environment.shipment.long_login
        && !is_first_attempt(&environment.container)
        && let Err(error) = replace(&environment, login, &mut first).await
    {
        tracing::warn!("cannot replace the delegation tokens: {error}");
    }
    let (sender, receiver) = watch::channel(first);
    tokio::spawn(async move {
        let Some(login) = &environment.shipment.long_login else { return };
        let interval = environment.context.token_replacement_interval();
        let mut pause = interval;
        loop {
            tokio::time::sleep(pause).await;
            let mut tokens = sender.borrow().clone();
            match replace(&environment, login, &mut tokens).await {
                Ok(()) => {
                    tracing::info!("replaced the delegation tokens");
                    sender.send_replace(tokens);
                    pause = interval;
                }
                Err(error) => {
                    tracing::warn!(
                        "cannot replace the delegation tokens, so the job ends when they do: {error}"
                    );
                    pause = interval.min(RETRY_PAUSE);
                }
            }
        }
    });
    receiver
}

/// A container's id ends with the numbers of its attempt and of itself, as in `…_01_000001`.
fn is_first_attempt(container: &str) -> bool {
    container.rsplit('_').nth(1).and_then(|number| number.parse().ok()) == Some(1)
}

async fn replace(
    environment: &ContainerEnvironment,
    login: &LongLogin,
    tokens: &mut Tokens,
) -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in(".")?;
    let keytab = Keytab { file: folder.path().join("keytab"), principal: login.principal.clone() };
    fs::write(&keytab.file, &login.keytab)?;
    let renewal = TokenRenewal {
        keytab,
        java: &launcher_runtime::environment::java(),
        class_path: &std::env::var(CLASS_PATH_VARIABLE)?,
        folder: folder.path(),
    };
    let context = &environment.context;
    context
        .replace_tokens(&login.file_systems, &renewal, tokens)
        .await
        .map_err(|problem| anyhow::anyhow!("{problem}"))?;

    // The HDFS library reads this file for each new connection.
    let draft = folder.path().join("tokens");
    fs::write(&draft, tokens.encode())?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o600))?;
    let file = Tokens::file().ok_or_else(|| anyhow::anyhow!("the container has no token file"))?;
    Ok(fs::rename(draft, file)?)
}
