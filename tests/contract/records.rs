//! The contract of a `RecordStore`, which clients and JobManagers both have.

use anyhow::{Context, ensure};
use futures::StreamExt;
use futures::future::join_all;
use launcher_model::Record;
use launcher_platform::{RecordStore, Stored};

use crate::within_timeout;

/// Nobody else may write the record meanwhile.
pub async fn check(store: &dyn RecordStore) -> anyhow::Result<()> {
    let mut watch = store.watch();
    let Stored { record, version } = store.load().await?.context("there is no record")?;
    let written_by = |writer: u32| {
        let mut next = Record { revision: record.revision + 1, ..record.clone() };
        next.status.name = format!("writer {writer} of revision {}", next.revision);
        next
    };
    let candidates: Vec<_> = (0..4).map(written_by).collect();
    let answers = join_all(candidates.iter().map(|candidate| store.replace(candidate, &version))).await;
    let mut winners = Vec::new();
    for (candidate, answer) in candidates.iter().zip(answers) {
        if let Some(new_version) = answer? {
            winners.push((candidate, new_version));
        }
    }
    ensure!(winners.len() == 1, "{} writers have replaced the same version", winners.len());
    let (winner, new_version) = winners.remove(0);

    let stored = store.load().await?.context("the record is gone")?;
    ensure!(stored.record == *winner, "the stored record is not the winner's");
    ensure!(
        stored.version == new_version && new_version != version,
        "the version is not the one that the write gave"
    );
    ensure!(store.replace(&record, &version).await?.is_none(), "a write on an old version has succeeded");

    let is_winner = |seen: Record| std::future::ready(seen == *winner);
    ensure!(within_timeout("the watch", (&mut watch).any(is_winner)).await?, "the watch has ended");
    ensure!(within_timeout("a new watch", store.watch().any(is_winner)).await?, "a new watch has ended");
    Ok(())
}
