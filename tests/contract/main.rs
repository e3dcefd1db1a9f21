//! The contract of a target: what the client and the JobManager count on from its traits.
//!
//! This program is both sides. As a client it deploys a job, whose processes are this program again. In place of the
//! real JobManager they have one that tries the target's platform and stores from within the cluster.
//!
//! It checks `memory` and `local`. With `LAUNCHER_TEST_CONTRACT` set to `KEY=VALUE` lines of options, it checks the
//! cluster that those name, as `tests/run-kubernetes` and `tests/run-yarn` have it do.

mod client;
mod platform;
mod records;
mod servers;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use launcher_config::Config;
use launcher_deployer::Targets;
use launcher_runtime::Backoff;
use launcher_target_memory::{Cluster, Memory};
use libtest_mimic::{Arguments, Trial};

use crate::servers::ContractServers;

/// Only a check that would otherwise hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(120);

fn targets() -> anyhow::Result<Targets> {
    Ok(Targets(vec![
        Box::new(Memory(Cluster::new(Arc::new(ContractServers))?)),
        Box::new(launcher_target_local::Local),
        Box::new(launcher_target_kubernetes::Kubernetes),
        Box::new(launcher_target_yarn::Yarn),
    ]))
}

fn main() -> anyhow::Result<ExitCode> {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if words.first().is_some_and(|word| word == "internal") {
        // As in the launcher, a process ends with its cause and no backtrace.
        return play_role(&words[1..]).or_else(|error| {
            eprintln!("error: {error:#}");
            Ok(ExitCode::FAILURE)
        });
    }
    let state = tempfile::tempdir()?;
    // SAFETY: there is no other thread yet.
    #[allow(unsafe_code, reason = "the local target takes its folder from the environment")]
    unsafe {
        std::env::set_var("LAUNCHER_STATE_DIR", state.path());
    }
    let trials = match std::env::var("LAUNCHER_TEST_CONTRACT") {
        Ok(options) => vec![trial("cluster", options)],
        Err(_) => ["memory", "local"].map(|name| trial(name, format!("execution.target={name}"))).into(),
    };
    // One thread means the main one, whose large stack a debug build's client needs, here as in the launcher.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    Ok(libtest_mimic::run(&arguments, trials).exit_code())
}

fn trial(name: &str, options: String) -> Trial {
    let check = move || -> anyhow::Result<()> {
        let mut config = Config::default();
        config.define(&format!("yarn.launcher.binary={}", std::env::current_exe()?.display()))?;
        for assignment in options.lines() {
            config.define(assignment)?;
        }
        let targets = targets()?;
        tokio::runtime::Runtime::new()?.block_on(client::check(targets.choose(&config)?, config))
    };
    Trial::test(format!("{name}::keeps_the_contract"), move || {
        check().map_err(|error| format!("{error:?}").into())
    })
}

fn play_role(words: &[OsString]) -> anyhow::Result<ExitCode> {
    // This role looks after a JobManager that stands still, and only the real launcher plays it.
    if words[0] == "watchdog" {
        return Ok(ExitCode::SUCCESS);
    }
    let role = targets()?.iter().find_map(|target| target.role(words, &ContractServers));
    let runtime = tokio::runtime::Runtime::new()?;
    let exit = runtime.block_on(role.context("no target has this role")?);
    runtime.shutdown_background();
    exit
}

async fn within_timeout<T>(what: &str, future: impl Future<Output = T>) -> anyhow::Result<T> {
    tokio::time::timeout(TIMEOUT, future).await.with_context(|| format!("gave up waiting for {what}"))
}

async fn eventually<T, Found>(what: &str, mut find: impl FnMut() -> Found) -> anyhow::Result<T>
where
    Found: Future<Output = Option<T>>,
{
    let poll = async {
        let backoff = Backoff::gentle(Duration::from_millis(20), Duration::from_millis(500));
        loop {
            match find().await {
                Some(found) => return found,
                None => backoff.sleep().await,
            }
        }
    };
    within_timeout(what, poll).await
}
