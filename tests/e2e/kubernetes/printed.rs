//! Printed results at the limit of what Kubernetes keeps.

use crate::place::GATE;
use crate::support::User;

#[test]
fn a_result_too_long_to_keep_fails_a_detached_job_at_once_and_reaches_an_attached_client() {
    let user = User::with_job(
        "params: {rest: 0}\nstages: {a: {parallelism: 2, run: '[ $LAUNCHER_TASK = 1 ] && sleep $rest || head -c 9000000 /dev/urandom'}}",
    );
    user.launcher("run -d --id j job.yaml --rest 600").exits(0);
    let outcome = user.launcher("logs j --printed --follow").exits(1).prints("");
    outcome.says("8 MiB that are kept without `history.dir`").says("give the stage a `write`");
    assert_eq!(user.launcher("run --id k job.yaml").exits(0).bytes.len(), 9_000_000);
    user.launcher("logs k --printed").exits(1).prints("");
}

#[test]
fn a_client_that_prints_no_result_cannot_stand_in_for_one_that_died() {
    let user = User::with_job(&format!("stages: {{a: {{run: '{GATE}; head -c 9000000 /dev/urandom'}}}}"));
    user.configure("client.timeout: 8 s\n");
    let reader = user.start("run --id j job.yaml");
    user.await_log("j", "begun");
    reader.signal(rustix::process::Signal::KILL);
    let second = user.start("run --id j -o json job.yaml");
    user.place.open_gates("j");
    assert!(second.wait().exits(1).json()["reason"].as_str().unwrap().contains("without `-o json`"));
}

#[test]
fn the_pieces_of_a_result_go_with_its_job() {
    let user = User::with_job("stages: {a: {run: head -c 2500000 /dev/urandom}}");
    let printed = user.launcher("run --id j job.yaml").exits(0).bytes;
    assert!(printed.len() == 2_500_000 && user.launcher("logs j --printed").exits(0).bytes == printed);
    assert_eq!(user.place.objects().iter().filter(|name| name.contains("-printed-")).count(), 3);
    user.place.kubectl("delete job j");
    user.place.await_empty();
}
