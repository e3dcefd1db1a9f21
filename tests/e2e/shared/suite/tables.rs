//! Outputs that take only files, or only replace partitions.

use crate::support::User;

#[test]
fn only_files_keeps_stdout_out_of_the_output_even_if_there_are_no_files() {
    let user = User::with_job(
        r"
stages:
  rows: {run: 'echo stray; echo PAR1 > $LAUNCHER_OUTPUT/a.parquet', write: {path: rows, only: files}}
  none: {run: 'echo no rows today', write: {path: none, only: files}}
  both: {run: 'echo passed on; : > $LAUNCHER_OUTPUT/b', write: {path: both, only: files}}
  child: {from: {both: forward}}",
    );
    user.launcher("run --id j job.yaml").exits(0).prints("passed on\n");
    assert_eq!(user.names_in("rows"), ["_SUCCESS", "a.parquet"]);
    assert_eq!(user.names_in("none"), ["_SUCCESS"]);
    assert_eq!(user.names_in("both"), ["_SUCCESS", "b"]);
    let log = user.launcher("logs j").stdout();
    assert!(log.contains("[rows 0] stray\n") && log.contains("[none 0] no rows today\n"), "{log}");
}

#[test]
fn tasks_that_leave_no_file_do_not_empty_an_earlier_output() {
    let user = User::with_job("stages: {a: {run: 'echo PAR1 > a.parquet', write: {path: out, only: files}}}");
    user.write("out/old.parquet", "PAR1");
    user.launcher("run -Doutput.overwrite=true job.yaml").exits(1).says("no task left a file");
    assert_eq!(user.names_in("out"), ["old.parquet"]);
}

#[test]
fn a_day_is_made_from_the_day_before_and_replaces_only_itself() {
    let user = User::with_job(
        r"
params: {from: null, to: null}
stages:
  a:
    read: table/day=${from}
    retries: 0
    run: mkdir -p $LAUNCHER_OUTPUT/$to; { cat; echo again; } > $LAUNCHER_OUTPUT/$to/new
    write: {path: table, replace: partitions}",
    );
    user.write("table/day=1/old", "one\n");
    user.write("table/day=2/old", "two\n");
    user.launcher("run job.yaml --from 1 --to day=2").exits(0);
    user.launcher("run job.yaml --from 2 --to day=3/hour=0").exits(0);
    user.launcher("run job.yaml --from 1 --to day=1").exits(1).says("its partition `day=1` holds");
    user.launcher("run job.yaml --from 1 --to today").exits(1).says("`today/new` is in no partition");

    assert_eq!(user.names_in("table"), ["_SUCCESS", "day=1", "day=2", "day=3"]);
    assert_eq!([user.names_in("table/day=1"), user.names_in("table/day=2")], [["old"], ["new"]]);
    assert_eq!(std::fs::read_to_string(user.path("table/day=3/hour=0/new")).unwrap(), "one\nagain\nagain\n");
}

#[test]
fn a_program_reads_rows_and_writes_partitions_with_the_launcher_or_without() {
    let user = User::with_programs();
    user.write("in/a.csv", "\u{feff}day;note\r\n1;\"two\r\nlines\"\r\n2;plain\r\n");
    user.write("in/b.csv", "day;note\n3;left out\n");
    user.write("in/image", b"PAR1\x15\r\n");
    let check = || {
        let read = |name| std::fs::read_to_string(user.path(name)).unwrap();
        assert_eq!(user.names_in("table"), ["_SUCCESS", "day=0", "day=1", "day=2"]);
        assert_eq!(user.names_in("table/day=1"), ["a.csv"]);
        assert_eq!([read("table/day=1/a.csv"), read("table/day=2/a.csv")], ["\"two\r\nlines\"", "plain"]);
        assert_eq!(user.names_in("copies"), ["_SUCCESS", "image"]);
        assert_eq!(read("copies/image"), "PAR1\x15\r\n");
        ["table", "copies"].iter().for_each(|output| std::fs::remove_dir_all(user.path(output)).unwrap());
    };
    let add_old_days = || [0, 1].iter().for_each(|day| user.write(&format!("table/day={day}/old"), ""));

    add_old_days();
    user.launcher("run -c tables -Dread.split-size=20 probe").exits(0);
    check();
    add_old_days();
    let mut alone = user.command_of(user.path("probe"));
    alone.env("LAUNCHER_ENTRY", "tables");
    crate::support::Running::new(alone).wait().exits(0);
    check();
}
