//! What `--resume` takes for unchanged. Each run of a task leaves its stage's name in the file `ran`.

use crate::support::{User, sorted};

const JOB: &str = r#"
params: {ran: null}
files: [first.sh, last.sh]
config: {checkpoint.dir: saved, parallelism.default: 2}
stages:
  aside: {parallelism: 1, run: 'echo aside >> $ran'}
  first: {read: in, run: 'echo first >> $ran; sh first.sh', combine: count}
  middle: {from: {first: range}, after: aside, run: 'echo middle >> $ran; cat'}
  last: {from: {middle: forward}, retries: 0, run: 'echo last >> $ran; sh last.sh'}"#;

struct Job(User);

impl Job {
    fn failed_in_its_last_stage() -> Self {
        let job = Self(User::with_job(JOB));
        job.0.write("in", "b\na\nb\n");
        job.0.write("first.sh", "cat");
        job.0.write("last.sh", "exit 9");
        job.run("--id j").exits(1).says("--resume j");
        job.ran();
        let kept = job.0.names_in("saved/j.checkpoint");
        assert_eq!(kept.iter().filter(|name| name.ends_with(".zst")).count(), 4, "{kept:?}");
        job.0.write("last.sh", "cat");
        job
    }

    fn run(&self, options: &str) -> crate::support::Ended {
        self.0.launcher(&format!("run {options} job.yaml --ran {}", self.0.path("ran").display()))
    }

    /// The stages that ran since the last call.
    fn ran(&self) -> String {
        let names = std::fs::read_to_string(self.0.path("ran")).unwrap();
        self.0.write("ran", "");
        let mut names = sorted(names.lines());
        names.dedup();
        names.join(" ")
    }
}

#[test]
fn only_what_a_fix_touches_runs_again_and_success_removes_the_checkpoints() {
    let job = Job::failed_in_its_last_stage();
    job.run("--resume j").exits(0).prints("a\t1\nb\t2\n").says("stage middle: 2 tasks restored");
    assert_eq!(job.ran(), "last");
    assert!(job.0.names_in("saved").is_empty());
    job.run("--resume j").exits(2).says("has finished");
    job.run("--resume typo").exits(2).says("nothing to resume");
    assert_eq!(job.0.status("j")["state"], "FINISHED");
}

#[test]
fn a_change_runs_its_stage_again_and_all_that_follow() {
    let job = Job::failed_in_its_last_stage();
    let resume = |options: &str, printed: &str| {
        job.run(&format!("--resume j -Dcheckpoint.keep=true {options}")).exits(0).prints(printed);
        job.ran()
    };
    assert_eq!(resume("--id other", "a\t1\nb\t2\n"), "last");
    assert_eq!(resume("", "a\t1\nb\t2\n"), "last");
    assert_eq!(resume("-Dtaskmanager.memory.process.size=2g", "a\t1\nb\t2\n"), "");
    // The file keeps its size, and gets its time back.
    job.0.script(&[], r"cp -p in old; printf 'c\na\nb\n' >in; touch -r old in").exits(0);
    assert_eq!(resume("", "a\t1\nb\t1\nc\t1\n"), "first last middle");
    job.0.write("first.sh", "head -1");
    assert_eq!(resume("", "c\t1\n"), "first last middle");
    job.0.write("job.yaml", JOB.replace("echo aside", "echo  aside"));
    assert_eq!(resume("", "c\t1\n"), "aside last middle");
    // The one task of `last` gets the same input as the first of two did.
    assert_eq!(resume("-p 1", "c\t1\n"), "middle");
    job.run("--id j --rerun").exits(0);
    assert_eq!(job.ran(), "aside first last middle");
}

#[test]
fn a_job_removes_only_its_own_checkpoints_and_kept_ones_are_found() {
    let job = Job::failed_in_its_last_stage();
    let of_the_first = job.0.names_in("saved/j.checkpoint");
    job.run("--resume j --id trial").exits(0);
    job.run("--resume j --id kept -Dcheckpoint.keep=true").exits(0);
    assert_eq!(job.0.names_in("saved"), ["j.checkpoint", "kept.checkpoint"]);
    assert_eq!(job.0.names_in("saved/j.checkpoint"), of_the_first);

    job.ran();
    job.run("--resume kept").exits(0).prints("a\t1\nb\t2\n");
    assert_eq!((job.ran(), job.0.names_in("saved")), (String::new(), vec!["j.checkpoint".to_owned()]));
}

#[test]
fn a_damaged_checkpoint_costs_one_attempt() {
    let job = Job::failed_in_its_last_stage();
    for name in job.0.names_in("saved/j.checkpoint").iter().filter(|name| name.ends_with(".zst")) {
        let content = std::fs::read(job.0.path(&format!("saved/j.checkpoint/{name}"))).unwrap();
        job.0.write(&format!("saved/j.checkpoint/{name}"), &content[..content.len() - 1]);
    }
    job.run("--resume j").exits(0).prints("a\t1\nb\t2\n").says("could not restore its checkpoint");
    assert_eq!(job.ran(), "aside first last middle");
}

#[test]
fn a_checkpoint_of_format_1_still_counts() {
    let user =
        User::with_job("stages: {a: {run: 'echo $LAUNCHER_JOB_ID | tee $LAUNCHER_OUTPUT/file', write: out}}");
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/local/checkpoint-format-1");
    for file in std::fs::read_dir(sample).unwrap().flatten() {
        user.write(
            &format!("saved/stored.checkpoint/{}", file.file_name().display()),
            std::fs::read(file.path()).unwrap(),
        );
    }
    user.launcher("run --id new --resume stored -Dcheckpoint.dir=saved job.yaml").exits(0);
    assert_eq!(user.parts("out"), b"stored\nstored\n");
}

#[test]
fn checkpoints_that_were_made_under_other_range_bounds_do_not_count() {
    let job = |sibling: u32| {
        format!(
            r"
params: {{mark: null}}
config: {{checkpoint.dir: saved}}
stages:
  numbers: {{run: seq -w 20000}}
  sibling: {{from: {{numbers: range}}, parallelism: {sibling}, run: ':'}}
  copy: {{from: {{numbers: range}}, parallelism: 2, run: 'cat; [ $LAUNCHER_TASK = 0 ] || [ -e $mark ] || (sleep 0.5; false)'}}"
        )
    };
    let user = User::with_job(&job(2));
    let call = format!("job.yaml --mark {}", user.path("mark").display());
    user.launcher(&format!("run --id j {call}")).exits(1);
    user.write("mark", "");
    user.write("job.yaml", job(5));
    let printed = user.launcher(&format!("run --resume j {call}")).exits(0).stdout();
    assert!(printed.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=20_000));
}

#[test]
fn the_pieces_of_a_checkpoint_of_format_2_still_count() {
    let user = User::with_job(
        "stages: {list: {run: seq 4}, work: {each: {from: list, batch: 4}, tolerate: 1, retries: 0, run: 'while read n; do [ $n$LAUNCHER_JOB_ID != 3stored ]; echo $n $LAUNCHER_JOB_ID; done'}}",
    );
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/local/checkpoint-format-2");
    user.script(&[], &format!("mkdir saved; cp -r {sample} saved/stored.checkpoint")).exits(0);
    user.launcher("run --id new --resume stored -Dcheckpoint.dir=saved job.yaml")
        .exits(0)
        .prints("1 stored\n2 stored\n3 new\n4 stored\n");
}
