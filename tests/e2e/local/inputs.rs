//! Input that changes while a job reads it in place.

use crate::support::{Ended, User, numbers};

/// The first of two tasks makes the change to `$file`: before it reads its lines, or after.
fn count_around(before: &str, after: &str) -> Ended {
    let user = User::with_job(&format!(
        r"
params: {{file: null}}
config: {{taskmanager.count: 1}}
stages:
  a:
    read: ${{file}}
    parallelism: 2
    retries: 0
    run: |
      [ $LAUNCHER_TASK = 1 ] || {{ {before}; }}
      wc -l
      [ $LAUNCHER_TASK = 1 ] || {{ {after}; }}
  total: {{from: {{a: hash}}, run: 'echo $(($(paste -sd+)))'}}"
    ));
    user.write("in.txt", numbers(200_000));
    user.launcher(&format!("run job.yaml --file {}", user.path("in.txt").display()))
}

#[test]
fn appending_is_harmless() {
    count_around("seq 5 >>$file", "seq 5 >>$file").exits(0).prints("200000\n");
}

#[test]
fn any_other_change_fails_the_job_and_names_the_file() {
    let edit = "printf x | dd of=$file bs=1 seek=50000 conv=notrunc";
    for (before, after, cause) in [
        ("truncate -s 0 $file", ":", "has shrunk"),
        (":", "seq 2 300000 >$file.new; mv $file.new $file", "has been replaced or rewritten"),
        (":", "seq 2 300000 >$file", "has been replaced or rewritten"),
        (":", &format!("cp -p $file $file.old; {edit}; touch -r $file.old $file"), "has been rewritten"),
        (":", &format!("{edit}; seq 5 >>$file"), "has been rewritten"),
    ] {
        count_around(before, after).exits(1).prints("").says(&format!("in.txt: the file {cause}"));
    }
}

#[test]
fn a_log_that_is_rotated_once_it_has_been_read_does_no_harm() {
    let user = User::with_job(
        r"
params: {file: null}
stages:
  grow: {run: echo 3 >>$file}
  count: {after: [grow], read: '${file}', run: wc -l}
  rotate: {from: {count: hash}, parallelism: 1, run: 'sleep 1; mv $file $file.1; : >$file; cat'}",
    );
    user.write("app.log", numbers(2));
    user.launcher(&format!("run job.yaml --file {}", user.path("app.log").display())).exits(0).prints("2\n");
}

#[test]
fn what_a_restored_task_once_read_is_checked_too() {
    let user = User::with_job(
        r"
params: {file: null}
config: {checkpoint.dir: checkpoints}
stages:
  first: {read: '${file}', run: wc -l}
  change: {from: {first: hash}, parallelism: 1, retries: 0, run: '. $file.change; cat'}
  second: {after: [change], read: '${file}', run: wc -l}",
    );
    let resume_with = |change: &str| {
        let run =
            |flags| user.launcher(&format!("run {flags} job.yaml --file {}", user.path("in").display()));
        user.write("in", numbers(100_000));
        user.write("in.change", "false");
        run("--id j --rerun").exits(1);
        user.write("in.change", change);
        run("--resume j").says("restored")
    };
    resume_with("echo more >>$file").exits(0).prints("100000\n");
    resume_with("printf x | dd of=$file bs=1 seek=50000 conv=notrunc").exits(1).says("has been rewritten");
}
