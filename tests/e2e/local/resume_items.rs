//! Resuming item by item. Each item that runs is noted in the file `ran`.

use crate::support::{User, sorted};

const FILES: &str = r#"
params: {ran: null, output: out}
config: {checkpoint.dir: saved, output.overwrite: true}
stages:
  work:
    each: {glob: 'in/*', batch: 4}
    retries: 0
    write: ${output}
    run: 'while read -r file; do basename $file >> $ran; grep -v corrupt $file; done'"#;

struct Job(User);

impl Job {
    /// Of the files 10, 12, … 48, only 22 is corrupt.
    fn with_files(job: &str) -> Self {
        let job = Self(User::with_job(job));
        (10..50).step_by(2).for_each(|number| job.add(number));
        job.0.write("in/22", "corrupt\n");
        job
    }

    fn add(&self, number: u32) {
        self.0.write(&format!("in/{number}"), format!("{number}\n"));
    }

    fn run(&self, options: &str, arguments: &str) -> crate::support::Ended {
        self.0.write("ran", "");
        self.0.launcher(&format!("run {options} job.yaml --ran {} {arguments}", self.0.path("ran").display()))
    }

    fn ran(&self) -> String {
        sorted(std::fs::read_to_string(self.0.path("ran")).unwrap().lines()).join(" ")
    }

    #[track_caller]
    fn assert_whole(&self, output: &str) {
        assert_eq!(String::from_utf8(self.0.parts(output)).unwrap(), self.0.script(&[], "cat in/*").stdout());
    }
}

#[test]
fn only_the_batches_with_a_fixed_or_a_new_file_run_again_whatever_the_output_is_called() {
    let job = Job::with_files(FILES);
    job.add(22);
    job.run("--id j -Dcheckpoint.keep=true", "").exits(0);
    job.0.write("in/22", "22, fixed\n");
    [1, 37, 99].into_iter().for_each(|number| job.add(number));
    job.run("--resume j", "--output elsewhere").exits(0).says("3 tasks restored");
    assert_eq!(job.ran(), "1 18 20 22 24 34 36 37 38 40 99");
    job.assert_whole("elsewhere");
}

#[test]
fn a_job_that_skipped_items_keeps_its_checkpoints_and_resumes_with_just_those() {
    let job = Job::with_files(&format!("{FILES}\n    tolerate: 1"));
    job.run("--id j", "").exits(0).says("add `--resume j` to run only what was skipped");
    job.run("--resume j", "").exits(0).says("without 1 skipped item");
    assert_eq!(job.ran(), "22");
    job.add(22);
    job.run("--resume j", "").exits(0);
    assert_eq!(job.ran(), "22");
    job.assert_whole("out");
    assert!(job.0.names_in("saved").is_empty());
}

#[test]
fn one_command_serves_the_first_try_a_retry_and_a_retry_after_success() {
    let job = Job::with_files(&FILES.replace("retries: 0", "retries: 0\n    concurrency: 1"));
    let try_it = || job.run("--id j --resume j", "");
    try_it().exits(1);
    job.add(22);
    try_it().exits(0).says("1 task restored");
    try_it().exits(0).says("has ended before");
    assert_eq!(job.ran(), "");
    job.assert_whole("out");
}

#[test]
fn a_task_is_known_by_its_item_unless_its_command_looks_at_its_number() {
    let job = Job(User::with_job(
        r#"
params: {ran: null, items: null}
config: {checkpoint.dir: saved, checkpoint.keep: true}
stages:
  list: {each: "${items}"}
  plain: {each: {from: list}, run: 'echo plain-$LAUNCHER_ITEM >> $ran'}
  child: {from: {plain: forward}, run: 'echo child >> $ran'}
  numbered: {each: "${items}", run: 'echo $LAUNCHER_TASK$LAUNCHER_ITEM | tee -a $ran'}"#,
    ));
    job.run("--id j", "--items a,c,c").exits(0);
    assert_eq!(job.ran(), "0a 1c 2c child child child plain-a plain-c plain-c");
    job.run("--resume j", "--items a,b,c,c").exits(0).prints("0a\n1b\n2c\n3c\n");
    assert_eq!(job.ran(), "1b 2c 3c child plain-b");
}

#[test]
fn a_parameter_that_a_command_reads_counts_even_if_it_names_the_output() {
    let job = Job(User::with_job(
        "params: {ran: null, day: null}\nconfig: {checkpoint.dir: saved, checkpoint.keep: true}\nstages: {a: {run: 'echo $((10 * day))', write: '${day}/out'}}",
    ));
    job.run("--id j", "--day 1").exits(0);
    job.run("--resume j", "--day 2").exits(0);
    assert_eq!(job.0.parts("2/out"), b"20\n");
}

#[test]
fn a_listing_is_made_afresh_so_that_no_new_item_is_missed() {
    let job = Job(User::with_job(
        "params: {ran: null}\nconfig: {checkpoint.dir: saved, checkpoint.keep: true}\nstages: {list: {run: cat $ran.list}, work: {each: {from: list}, run: tee -a $ran}}",
    ));
    job.0.write("ran.list", "b\n");
    job.run("--id j", "").exits(0);
    job.0.write("ran.list", "a\nb\n");
    job.run("--resume j", "").exits(0).prints("a\nb\n");
    assert_eq!(job.ran(), "a");
}

#[test]
fn a_stage_that_ran_after_skipped_work_runs_again_once_that_is_done() {
    let job = Job(User::with_job(
        r#"
params: {ran: null}
config: {checkpoint.dir: saved}
stages:
  load: {each: [a, b], retries: 0, tolerate: 1, run: '[ $LAUNCHER_ITEM = a ] || [ -e $ran.mended ]; echo $LAUNCHER_ITEM >> $ran'}
  report: {after: load, run: 'echo report >> $ran'}"#,
    ));
    job.run("--id j", "").exits(0);
    job.0.write("ran.mended", "");
    job.run("--resume j", "").exits(0);
    assert_eq!(job.ran(), "b report");
}

#[test]
fn a_replay_takes_its_input_from_checkpoints_or_else_runs_only_the_tasks_that_it_needs() {
    let job = Job(User::with_job(
        r#"
params: {ran: null}
stages:
  list: {run: 'echo list >> $ran; seq 3'}
  double: {each: {from: list}, run: 'echo double >> $ran; echo $((2 * LAUNCHER_ITEM))'}
  last: {from: {double: forward}, run: 'echo last >> $ran; cat'}"#,
    ));
    for (options, ran) in [
        ("--id plain", "double last list"),
        ("--id saved -Dcheckpoint.dir=saved -Dcheckpoint.keep=true", "last"),
    ] {
        job.run(options, "").exits(0);
        job.0.write("ran", "");
        let id = options.split(' ').nth(1).unwrap();
        job.0
            .script(&[], &format!("cd /; $launcher replay {id} --stage last --task 2"))
            .exits(0)
            .prints("6\n");
        assert_eq!(job.ran(), ran);
    }
}

#[test]
fn a_parameter_counts_if_it_is_in_capitals_or_if_setup_may_have_installed_its_reader() {
    let in_capitals = FILES.replace("output: out", "OUTPUT: out").replace("${output}", "${OUTPUT}");
    for (job, flag) in [(in_capitals, "--OUTPUT"), (format!("setup: 'true'{FILES}"), "--output")] {
        let job = Job::with_files(&job);
        job.0.write("in/22", "22\n");
        job.run("--id j -Dcheckpoint.keep=true", "").exits(0);
        job.run("--resume j", &format!("{flag} other")).exits(0);
        assert_eq!(job.ran(), job.0.names_in("in").join(" "));
    }
}

#[test]
fn a_program_in_an_image_counts_as_reading_every_parameter() {
    let in_image = FILES.replace("retries: 0", "image: tools");
    let job = Job::with_files(&format!("files: other.sh{in_image}"));
    job.0.write("other.sh", "true\n");
    job.0.write("in/22", "22\n");
    job.run("--id j -Dcheckpoint.keep=true", "").exits(0);
    job.run("--resume j -Dcheckpoint.keep=true", "").exits(0);
    assert_eq!(job.ran(), "");
    job.run("--resume j", "--output other").exits(0);
    assert_eq!(job.ran(), job.0.names_in("in").join(" "));
}
