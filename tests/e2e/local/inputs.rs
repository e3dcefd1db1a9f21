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
