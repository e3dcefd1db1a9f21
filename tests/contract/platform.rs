//! The contract of a `Platform`, which only a JobManager has.

use anyhow::{Context, anyhow, bail, ensure};
use futures::StreamExt;
use launcher_model::PoolId;
use launcher_platform::{Instance, InstanceState, JobManagerHost, Listing, Platform};

use crate::servers::answers;
use crate::{TIMEOUT, eventually, within_timeout};

/// A TaskManager whose name ends so fails as it starts, with these words.
pub const FAILING_SUFFIX: &str = "-fails";
pub const LAST_WORDS: &str = "this one is meant to fail";

pub async fn check(host: &JobManagerHost) -> anyhow::Result<()> {
    let platform = &*host.platform;
    let name = format!("{}-sound", host.spec.id);
    start(platform, &name, 1).await?;
    start(platform, &name, 1).await.context("a second start of one name")?;
    let is_up = |instance: &Instance| instance.state == InstanceState::Running && instance.address.is_some();
    let instance = await_instance(platform, &name, is_up).await?;
    ensure!(instance.pool == 1, "it is listed in pool {}", instance.pool);
    let channel = host.network.dial(&instance.address.unwrap_or_default(), TIMEOUT)?;
    eventually("the TaskManager to answer", async || answers(channel.clone()).await.then_some(())).await?;

    stop(platform, &name).await?;
    await_listing(platform, "the stopped TaskManager to go", |all| {
        all.iter().all(|other| other.name != name)
    })
    .await?;
    eventually("the TaskManager to end", async || (!answers(channel.clone()).await).then_some(())).await?;
    stop(platform, &name).await.context("a second stop")?;
    stop(platform, &format!("{}-unknown", host.spec.id)).await.context("the stop of an unknown name")?;

    let failing = format!("{}{FAILING_SUFFIX}", host.spec.id);
    start(platform, &failing, 0).await?;
    let has_ended = |instance: &Instance| matches!(instance.state, InstanceState::Ended { .. });
    let ended = await_instance(platform, &failing, has_ended).await?;
    let InstanceState::Ended { cause, exhausted: None } = &ended.state else {
        bail!("it has ended as {ended:?}")
    };
    ensure!(cause.contains(LAST_WORDS), "the cause of its end lacks its own words: {cause}");
    stop(platform, &failing).await
}

async fn start(platform: &dyn Platform, name: &str, pool: PoolId) -> anyhow::Result<()> {
    platform.start(name, pool).await.map_err(|error| anyhow!("cannot start {name}: {error:?}"))
}

async fn stop(platform: &dyn Platform, name: &str) -> anyhow::Result<()> {
    platform.stop(name).await.map_err(|error| anyhow!("cannot stop {name}: {error}"))
}

async fn await_instance(
    platform: &dyn Platform,
    name: &str,
    holds: impl Fn(&Instance) -> bool,
) -> anyhow::Result<Instance> {
    let is_wanted = |instance: &Instance| instance.name == name && holds(instance);
    let mut listing = await_listing(platform, name, |all| all.iter().any(is_wanted)).await?;
    listing.retain(|instance| instance.name == name);
    ensure!(listing.len() == 1, "{name} is listed {} times", listing.len());
    Ok(listing.remove(0))
}

/// Each call opens a new watch, which must begin with all that exists, as a successor's must.
async fn await_listing(
    platform: &dyn Platform,
    what: &str,
    holds: impl Fn(&[Instance]) -> bool,
) -> anyhow::Result<Vec<Instance>> {
    let mut watch = platform.watch();
    let find = async {
        let mut next =
            async || watch.next().await.context("the watch has ended")?.map_err(anyhow::Error::msg);
        let Listing::All(mut all) = next().await? else {
            bail!("the watch does not begin with a whole list")
        };
        while !holds(&all) {
            match next().await? {
                Listing::All(instances) => all = instances,
                Listing::One(instance) => {
                    all.retain(|other| other.name != instance.name);
                    all.push(instance);
                }
                Listing::Gone(name) => all.retain(|other| other.name != name),
            }
        }
        Ok(all)
    };
    within_timeout(what, find).await?
}
