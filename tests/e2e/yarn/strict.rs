//! On a cluster with Kerberos that encrypts its data transfers, and whose delegation tokens soon expire for good.

use std::time::{Duration, Instant};

use crate::flink::{job_id, tools};
use crate::lab;
use crate::support::{User, eventually};

#[test]
fn a_flink_stream_with_a_keytab_outlives_the_tokens_that_it_started_with() {
    let (user, shared) = User::with_flink();
    // A debug build would take minutes to encrypt all of Flink.
    user.configure(&format!("containerized.taskmanager.env.FLINK_HOME: {}/home\n", tools().display()));
    let conf = lab::configuration_folder().display().to_string();
    user.configure(&format!(
        "security.kerberos.login.keytab: {conf}/alice.keytab
security.kerberos.login.principal: alice@LAB.TEST
security.kerberos.krb5-conf.path: {conf}/krb5.conf
containerized.master.env.KRB5_CONFIG: {conf}/krb5.conf
state.checkpoints.dir: {shared}/checkpoints
execution.checkpointing.interval: 5 s
"
    ));
    let id = job_id(&user.launcher("run -d -c Tally job.jar 1").exits(0).stdout());
    let lifetime = lab::property("dfs.namenode.delegation.token.max-lifetime").unwrap();
    let expiry = Instant::now() + Duration::from_millis(lifetime.parse().unwrap());
    user.await_tallies(&id, 1);
    std::thread::sleep(expiry.duration_since(Instant::now()));

    // The restart ends every connection that an old token had opened. The new container needs a token to start.
    lab::control("stop namenode");
    lab::control("start namenode");
    eventually("the NameNode", || (user.launcher(&format!("status {id}")).code == Some(0)).then_some(()));
    let announced =
        || lab::control(&format!("hdfs -ls -C {}/jobs/{id}/*/runtime/taskmanagers", user.place.home()));
    let first = announced().lines().find(|name| name.contains("-tm-1-1.")).unwrap().to_owned();
    lab::control(&format!("kill {}", first.rsplit('.').nth(1).unwrap()));
    eventually("a new container", || (announced().lines().count() == 3).then_some(()));
    // Flink refuses a savepoint until the job runs again.
    let stop = format!("stop -p {shared}/savepoints {id}");
    eventually("a savepoint", || user.launcher(&stop).stdout().contains("Savepoint completed").then_some(()));
    assert_eq!(user.status(&id)["state"], "FINISHED");
}
