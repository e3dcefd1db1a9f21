//! `history.dir` in a bucket.

use std::fs::File;

use super::server::{KEY_ID, Server};
use crate::support::{User, eventually};

#[test]
fn all_of_a_job_outlasts_its_job_manager_and_its_record() {
    let mut user = User::with_job(
        r#"
config: {history.dir: 's3://data/history', job.retention: 2 s}
stages:
  a: {run: seq 5000 >&2; echo done}
  b:
    from: {a: hash}
    run: '[ $LAUNCHER_ATTEMPT -gt 0 ] || { echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }; cat'"#,
    );
    let server = Server::start(&user);
    let (endpoint, secret) = (server.endpoint().into(), server.secret.clone().into());
    user.variables = vec![
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", KEY_ID.into()),
        ("AWS_SECRET_ACCESS_KEY", secret),
    ];
    user.launcher("run -d --id j job.yaml").exits(0);
    let victim = user.await_log("j", "held on");
    // A JobManager that is killed takes its last seconds with it.
    let stored = || {
        server.download(&user, "history");
        let segments = server
            .keys()
            .into_iter()
            .filter_map(|key| File::open(user.path(&key)).ok().filter(|_| key.ends_with(".zst")));
        String::from_utf8(segments.flat_map(|file| zstd::decode_all(file).unwrap()).collect()).unwrap()
    };
    eventually("the history to catch up", || {
        let lines = server.keys().iter().any(|key| key.contains("/tasks-")).then(stored)?;
        (lines.contains("held on") && lines.contains(r#""stage":"b","task":0,"attempt":0,"taskManager""#))
            .then_some(())
    });
    user.place.kill_job_manager("j");
    eventually("a successor", || (user.events("j", "jobmanager").len() == 2).then_some(()));
    eventually("it to find the task", || {
        (user.status("j")["reason"].is_null() && stored().contains(r#""epoch":2"#)).then_some(())
    });
    user.place.kill_task_manager("j", &victim);

    eventually("the record to expire", || {
        user.launcher("status j").stderr.contains("from the history").then_some(())
    });
    user.launcher("status j --follow").exits(0);
    let logs = user.launcher("logs j").exits(0).stdout();
    assert!(
        logs.starts_with("[a 0] 1\n[a 0] 2\n") && logs.contains("[a 0] 5000\n") && logs.ends_with("\ndone\n"),
        "{logs}"
    );
    let page = user.page("j");
    assert_eq!(page.attempts(), ["a 0 0 succeeded", "a 0 1 succeeded", "b 0 0 lost", "b 0 1 succeeded"]);
    page.says("A new JobManager took over 1 time").says(&format!("<code>{victim}</code> was lost"));
}
