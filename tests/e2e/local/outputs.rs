//! What can happen to an output between a job's start and its commit, and who may read or remove what.

use std::fs;
use std::os::unix::process::CommandExt;

use crate::support::{Ended, Running, User, eventually};

/// Root would pass every check, so it hands the user's folders to `nobody` and runs a copy of the binary as that.
fn unprivileged(user: &User, line: &str) -> Ended {
    if !rustix::process::geteuid().is_root() {
        return user.launcher(line);
    }
    const NOBODY: u32 = 65534;
    user.script(&[], &format!("[ -e ../launcher ] || cp $launcher ..; chown -R {NOBODY}:{NOBODY} .."))
        .exits(0);
    let mut command = user.command_of(user.path("../launcher"));
    command.args(line.split_whitespace()).uid(NOBODY).gid(NOBODY);
    Running::new(command).wait()
}

#[test]
fn a_protected_output_is_refused_before_another_is_replaced() {
    let user =
        User::with_job("stages: {a: {run: echo new, write: first}, b: {run: echo new, write: second}}");
    ["first/old", "second/old"].iter().for_each(|name| user.write(name, ""));
    user.set_mode("second", 0o555);
    unprivileged(&user, "run -Doutput.overwrite=true job.yaml")
        .exits(2)
        .says("cannot write in")
        .says("second");
    user.set_mode("second", 0o755);
    assert_eq!([user.names_in("first"), user.names_in("second")], [["old"], ["old"]]);
}

#[test]
fn an_empty_folder_is_replaced_without_the_right_to_write_in_it() {
    let user = User::with_job("stages: {a: {run: echo a, write: out}}");
    std::fs::create_dir(user.path("out")).unwrap();
    user.set_mode("out", 0o555);
    unprivileged(&user, "run job.yaml").exits(0);
    assert_eq!(user.parts("out"), b"a\n");
}

#[test]
fn read_only_folders_keep_neither_the_job_s_keys_nor_old_output_from_being_removed() {
    let user = User::with_job(
        "stages: {a: {run: 'mkdir -p d/e; touch d/e/f; chmod 0 d/e; chmod a-w d .', write: out}}",
    );
    user.write("out/cache/old", "");
    user.set_mode("out/cache", 0o555);
    for _ in 0..2 {
        unprivileged(&user, "run --id j --rerun -Doutput.overwrite=true job.yaml").exits(0);
        user.place.await_released("j");
        assert_eq!(user.names_in(""), ["job.yaml", "out"]);
    }
}

#[test]
fn a_file_that_vanishes_from_the_hidden_folder_fails_the_job() {
    let user = User::with_job(
        r"
params: {here: null}
stages:
  a: {run: 'echo | tee $LAUNCHER_OUTPUT/kept >$LAUNCHER_OUTPUT/lost', write: out}
  vandal: {after: a, run: 'rm $here/.out.launcher-*/*.files/lost~'}",
    );
    user.write("out/old", "");
    let call = format!("run -Doutput.overwrite=true job.yaml --here {}", user.path("").display());
    user.launcher(&call).exits(1).says("what task 0 wrote to the hidden folder beside it is gone");
    assert_eq!(user.names_in("out"), ["old"]);
}

#[test]
fn staging_checkpoints_and_history_are_as_private_as_their_surroundings() {
    let user = User::with_job(
        r"
params: {go: null}
config: {checkpoint.dir: saved, checkpoint.keep: true, history.dir: history}
stages:
  a: {run: 'echo begun >&2; until [ -e $go ]; do sleep 0.05; done', write: out}",
    );
    for (folder, mode) in [("out", 0o750), ("history", 0o700)] {
        fs::create_dir(user.path(folder)).unwrap();
        user.set_mode(folder, mode);
    }
    user.set_mode("", 0o755);
    user.script(&[], "umask 022; $launcher run -d --id j job.yaml --go $PWD/go").exits(0);
    let staging = eventually("the hidden folder", || {
        user.names_in("").into_iter().find(|name| user.path(name).join("in-use").exists())
    });
    assert_eq!(user.mode(&staging), 0o750);
    user.write("go", "");
    user.launcher("status j --follow").exits(0);

    let names = ["out", "out/part-00000", "saved/j.checkpoint", "history/runs", "history/records/j.json"];
    assert_eq!(names.map(|name| user.mode(name)), [0o750, 0o640, 0o700, 0o700, 0o600]);
}

#[test]
fn the_history_keeps_a_long_result_after_the_record_is_gone() {
    let user = User::with_job("config: {history.dir: history}\nstages: {a: {run: seq 100000}}");
    user.launcher("run -o json --id j job.yaml").exits(0);
    fs::remove_dir_all(user.place.folder("j")).unwrap();
    assert!(user.launcher("logs j --printed").exits(0).stdout() == crate::support::numbers(100_000));
}

#[test]
fn a_detached_job_fails_as_soon_as_it_prints_more_than_is_kept() {
    let user = User::with_job("stages: {a: {run: 'head -c 1100M /dev/zero; sleep 600'}}");
    user.launcher("run -d --id j job.yaml").exits(0);
    user.launcher("status j --follow")
        .exits(1)
        .says("more than the 1 GiB that are kept")
        .says("give the stage a `write`");
}
