//! Partitioned tables in a bucket.

use super::server::Server;
use crate::support::User;

const DAYS: &str = r#"
params: {days: null, text: new}
stages:
  a:
    run: for day in $days; do mkdir $LAUNCHER_OUTPUT/day=$day; echo $text > $LAUNCHER_OUTPUT/day=$day/$text.parquet; done
    write: {path: 's3://data/table', replace: partitions}"#;

fn with_table() -> (User, Server) {
    let user = User::with_job(DAYS);
    let server = Server::start(&user);
    for day in [1, 2, 10] {
        user.write(&format!("table/day={day}/old.parquet"), "old");
    }
    server.upload(&user, "table");
    (user, server)
}

fn files(server: &Server) -> String {
    server.keys().join(" ").replace("table/", "").replace(".parquet", "")
}

#[test]
fn a_successor_replaces_just_the_written_partitions_and_nothing_shows_before_the_commit() {
    let (user, server) = with_table();
    server.gate.watch_for("x-amz-copy-source", Some(1));
    let mut command = user.command("run --id j job.yaml --days");
    command.arg("1 3");
    let run = crate::support::Running::new(command);
    server.gate.await_stop();
    let visible: Vec<_> = server.keys().into_iter().filter(|key| key.ends_with(".parquet")).collect();
    assert!(visible.len() == 3 && visible.iter().all(|key| key.ends_with("old.parquet")), "{visible:?}");

    user.place.kill_job_manager("j");
    run.wait().exits(0);
    user.place.await_released("j");
    assert_eq!(files(&server), "_SUCCESS day=1/new day=10/old day=2/old day=3/new");
}

#[test]
fn jobs_for_different_days_run_at_once() {
    let (user, server) = with_table();
    let runs = [2, 4].map(|day| user.start(&format!("run --id j{day} job.yaml --days {day} --text j{day}")));
    for run in runs {
        run.wait().exits(0);
    }
    ["j2", "j4"].iter().for_each(|id| user.place.await_released(id));
    assert_eq!(files(&server), "_SUCCESS day=1/old day=10/old day=2/j2 day=4/j4");
}

#[test]
fn a_day_that_failed_half_way_keeps_the_table_unmarked_until_it_is_written_again() {
    let (user, server) = with_table();
    let forbidden = "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    server.gate.answer("x-amz-copy-source", forbidden, usize::MAX);
    user.launcher("run job.yaml --days 1").exits(1);
    server.gate.watch_for("nothing", None);
    let is_marked = || server.keys().contains(&"table/_SUCCESS".to_owned());
    user.launcher("run job.yaml --days 2").exits(0);
    assert!(!is_marked());
    user.launcher("run job.yaml --days 1").exits(0);
    assert!(is_marked());
}
