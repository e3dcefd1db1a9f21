//! Compressed files, headers, and `setup`.

use std::process::Command;

use crate::support::{Running, User, sorted};

#[test]
fn compressed_and_plain_files_with_headers_go_in_and_compressed_parts_come_out() {
    let user = User::with_job(
        r"
stages:
  repeat: {read: {path: in, header: repeat}, sorted: true, write: {path: gzip, compression: gzip}}
  skip: {read: {path: in, header: skip, split: false}, write: {path: zstd, compression: zstd}}",
    );
    user.write("in/a.csv", b"\xef\xbb\xbfz,y\r\n2,\xff\r\n1,b\r\n4,d\r\n3,c");
    user.write("in/b.csv", "z,y\n6,f\n5,e\n");
    let gzip = |arguments: &[&str]| {
        let mut gzip = Command::new("gzip");
        gzip.args(arguments).current_dir(user.path(""));
        Running::new(gzip).wait().exits(0).bytes
    };
    gzip(&["in/b.csv"]);
    user.launcher("run -Dread.split-size=14 job.yaml").exits(0);
    let parts = ["gzip/part-00000.gz", "gzip/part-00001.gz", "gzip/part-00002.gz"];
    assert_eq!(gzip(&[&["-dc"], &parts[..]].concat()), b"z,y\n1,b\n2,\xff\nz,y\n3,c\n4,d\nz,y\n5,e\n6,f\n");
    assert_eq!(user.names_in("zstd"), ["_SUCCESS", "part-00000.zst", "part-00001.zst"]);
    user.write("job.yaml", "stages: {a: {read: zstd}}");
    assert_eq!(user.launcher("run job.yaml").exits(0).bytes, b"2,\xff\n1,b\n4,d\n3,c\n6,f\n5,e\n");
}

#[test]
fn setup_succeeds_once_on_each_task_manager_and_tasks_find_what_it_made() {
    let user = User::with_job(
        r"
files: [greeting, lib]
setup: |
  [ -e ../../tried ] || { : > ../../tried; echo no network >&2; exit 3; }
  echo installed on $LAUNCHER_TASK_MANAGER
  mkdir tools; cp greeting tools/made; cp greeting lib/built
stages:
  a: {parallelism: 12, run: 'sleep 0.2; echo $(cat tools/made lib/built $LAUNCHER_SETUP/greeting) $LAUNCHER_TASK_MANAGER'}",
    );
    user.write("lib/source", "");
    user.write("greeting", "hello\n");
    let run = user.launcher("run --id j -Dtaskmanager.numberOfTaskSlots=3 job.yaml");
    let printed = run.exits(0).says("could not start, since `setup` exited with code 3").stdout();
    let mut used = sorted(printed.lines().map(|line| line.strip_prefix("hello hello hello ").unwrap()));
    used.dedup();
    let log = user.launcher("logs j").stdout();
    assert_eq!(sorted(log.lines().filter_map(|line| Some(line.split_once("installed on ")?.1))), used);
    assert_eq!(user.status("j")["failures"][0]["stderr"], "no network\n");
}
