//! A Flink job that runs until it is stopped.

use super::job_id;
use crate::support::{User, curl, eventually};

fn assert_page_only_shows_the_job(user: &User, id: &str) {
    let mut server = user.start(&format!("ui {id}"));
    let link = format!("http://{}/engine", server.await_line("http://").trim());
    let page = curl(&["--write-out", "\n%{url_effective}", &link])
        .exits(0)
        .shows("Apache Flink Web Dashboard")
        .stdout();
    let page = page.lines().last().unwrap();
    assert_eq!(curl(&[&format!("{page}jobs/{id}")]).exits(0).json()["name"], "tally");
    for refused in ["yarn-cancel", "yarn%2dstop"] {
        curl(&[&format!("{page}jobs/{id}/{refused}")]).says("403");
    }
    let (start, _key) = page.trim_end_matches('/').rsplit_once('/').unwrap();
    curl(&[&format!("{start}/{}/jobs", "0".repeat(32))]).says("403");
}

#[test]
fn a_stream_keeps_its_count_through_a_stop_a_lost_task_manager_and_a_new_job_manager() {
    let (user, shared) = User::with_flink();
    if let Some((_, home)) = user.variables.iter().find(|(name, _)| *name == "FLINK_HOME") {
        // As if the nodes had Flink. The batch ships it.
        user.configure(&format!("containerized.taskmanager.env.FLINK_HOME: {}\n", home.display()));
    }
    let id = job_id(&user.launcher("run -d -c Tally job.jar 1").exits(0).stdout());
    user.await_tallies(&id, 3);
    user.launcher("list -r")
        .exits(0)
        .shows("-- Running/Restarting Jobs --")
        .shows(&format!(" : {id} : tally (RUNNING)\n-"));
    assert_page_only_shows_the_job(&user, &id);
    assert_eq!(user.launcher("list -s").exits(0).stdout(), "No scheduled jobs.\n");
    let stopped = user.launcher(&format!("stop -p {shared}/savepoints {id}")).exits(0).stdout();
    let savepoint = stopped.strip_prefix("Savepoint completed. Path: ").unwrap().trim();
    assert_eq!(user.status(&id)["state"], "FINISHED");
    let &(last, _) = user.tallies(&id).last().unwrap();
    user.place.await_released(&id);

    // The code asks for a second slot, and so for a second TaskManager.
    let restarts =
        "-Drestart-strategy=fixed-delay -Drestart-strategy.fixed-delay.attempts=9 -Dheartbeat.interval=1s";
    let flink_id = job_id(
        &user
            .launcher(&format!("run -d --id j -s {savepoint} {restarts} -c Tally job.jar 2"))
            .exits(0)
            .stdout(),
    );
    assert_eq!(user.await_tallies("j", 3)[0], (last + 1, last + 2));

    user.place.kill_job_manager("j");
    eventually("a successor", || (user.events("j", "jobmanager").len() == 2).then_some(()));
    let taken = user.launcher(&format!("savepoint {flink_id} {shared}/savepoints")).exits(0).stdout();
    assert!(taken.starts_with("Savepoint completed. Path: "), "{taken}");
    assert_eq!(user.status("j")["stages"][1]["attempt"], 0);

    user.place.kill_task_manager("j", "j-tm-1-1");
    user.await_status("j", |status| {
        status["stages"][1]["attempt"] != 0 && status["stages"][1]["tasks"]["running"] == 2
    });
    let tallies = user.await_tallies("j", user.tallies("j").len() + 3);
    assert!(tallies.iter().all(|&(number, count)| number > last && count == number + 1), "{tallies:?}");
    user.launcher(&format!("cancel {flink_id}")).exits(0).prints(&format!("Cancelled job {flink_id}.\n"));
    user.place.await_released("j");
}
