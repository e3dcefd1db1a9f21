//! Data that a job cannot use fails it with the place and the cause. Tasks treat it alike on every target.

use crate::support::User;

#[test]
fn each_kind_of_bad_data_is_named() {
    let user = User::new();
    user.write("in.txt", "a\t1\nb\tmany\n");
    user.write("two/a.csv", "x,y\n1,2\n");
    user.write("two/b.csv", "y,x\n1,2\n");
    user.write("plain.gz", "not compressed at all\n");
    user.write("make.yaml", "stages: {a: {run: seq 100000, write: {path: whole, compression: gzip}}}");
    user.launcher("run make.yaml").exits(0);
    user.write("cut.gz", &user.parts("whole")[..50_000]);
    for (stages, place, cause) in [
        (
            "a: {retries: 0, read: cut.gz, run: wc -l, write: out}",
            "cut.gz: the gzip file",
            "is truncated after",
        ),
        ("a: {retries: 0, read: plain.gz}", "plain.gz: cannot decompress it as gzip", "invalid gzip header"),
        (
            "a: {retries: 0, read: {path: two, header: repeat}}",
            "b.csv: its header is `y,x`",
            "first file's is `x,y`",
        ),
        ("a: {retries: 0, run: ': > $LAUNCHER_OUTPUT/x'}", "nothing would get $LAUNCHER_OUTPUT/x", "`write`"),
        (
            r#"a: {retries: 0, run: ': > $LAUNCHER_OUTPUT/$(printf "\351")', write: out}"#,
            "cannot write",
            "name is not UTF-8",
        ),
        ("a: {retries: 0, read: in.txt, combine: sum}", "in.txt", "but got `b<TAB>many`"),
        (
            "a: {retries: 0, run: 'seq 2; head -c 70000000 /dev/zero'}, b: {from: {a: hash}}",
            "task 0 of stage a",
            "record 3 is longer than 64 MiB",
        ),
        (
            "a: {retries: 0, run: 'mkdir $LAUNCHER_OUTPUT/2; : > $LAUNCHER_OUTPUT/2/x'}, b: {from: {a: files}, run: ls, parallelism: 2}",
            "$LAUNCHER_OUTPUT/2/x",
            "one of the folders 0 to 1",
        ),
    ] {
        user.write("job.yaml", format!("stages: {{{stages}}}"));
        user.launcher("run job.yaml").exits(1).prints("").says(place).says(cause);
    }
    assert!(!user.path("out").exists());
}

#[test]
fn a_setup_that_hangs_is_named_and_then_stopped() {
    let user = User::with_job("setup: sleep 600\nstages: {a: {run: ':', retries: 0}}");
    let run = user.launcher("run -Dsetup.timeout=3s job.yaml").exits(1);
    run.says("waiting for `setup`").says("`setup` ran past its `setup.timeout` of 3 s");
}
