//! Programs, as far as the target makes no difference.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use rustix::process::Signal;

use crate::support::programs::checkout;
use crate::support::{Running, User};

#[test]
fn with_no_launcher_a_program_gives_the_same_result() {
    let user = User::with_programs();
    let input = checkout().join("examples/sdk/samples/links.txt");
    symlink(&input, user.path("links.txt")).unwrap();
    let mut alone = Command::new(user.path("pagerank"));
    alone.arg("--input").arg(input);
    let printed = Running::new(alone).wait().exits(0).stdout();
    assert!(printed.starts_with("docs\t"), "{printed}");
    user.launcher("run pagerank --input links.txt").exits(0).prints(&printed);
}

#[test]
fn a_program_names_its_job_and_sizes_its_tasks_and_a_variable_picks_its_entry_point() {
    let user = User::with_programs();
    user.launcher("run -c sized probe").exits(0).says("Job chosen-").prints(&format!("{}\n", 10 << 20));
    let mut alone = Command::new(user.path("probe"));
    alone.env("LAUNCHER_ENTRY", "prints").arg("word");
    Running::new(alone).wait().exits(0).prints("from main\nword\n");
}

#[test]
fn info_and_a_dry_run_show_the_first_job_and_run_nothing() {
    let user = User::with_programs();
    user.write("links.txt", "a b\n");
    let stages = user.launcher("info -o json pagerank --input links.txt").exits(0).json()["stages"].take();
    let stages = stages.as_array().unwrap();
    // Two stages a round, and the links are dealt out once for all ten joins.
    assert_eq!(stages.len(), 4 + 2 * 10 + 1);
    assert_eq!(
        stages.iter().filter(|stage| stage["parents"].as_array().unwrap().contains(&2.into())).count(),
        10
    );
    assert_eq!(stages.iter().filter(|stage| stage["kind"] == "Result").count(), 1);

    let info = user.launcher("info -c prints probe").exits(0).says("from main").stdout();
    assert!(info.starts_with("Job prints\n") && info.contains("\n  print at probe.rs:"), "{info}");
    user.launcher("run --dry-run -o json -c prints probe").exits(0).json();
    user.launcher("list -o json").exits(0).prints("[]\n");
}

#[test]
fn a_program_that_cannot_run_a_job_is_told_why_and_nothing_is_created() {
    let user = User::with_programs();
    user.write("notes.txt", "");
    user.write("unit.txt", "");
    user.write("job.yaml", "stages: {a: {run: x}}");
    symlink(checkout().join("tests/e2e/programs/upper.bash"), user.path("upper")).unwrap();
    let cases = [
        ("-c idle probe", "probe exited with code 0 and never executed a job\n  hint: call `execute`"),
        ("-c forgets probe", "was never executed; call `execute`"),
        ("/bin/true", "must be built on the SDK"),
        ("notes.txt", "notes.txt is not a job file, and not an executable file"),
        ("missing", "cannot read missing"),
        ("-c pritns probe", "no entry point `pritns`\n  hint: did you mean `prints`?"),
        ("-c count wordcount", "leave `-c` out"),
        ("-c count job.yaml", "a job file has no entry points"),
        ("-C missing -c prints probe", "missing does not exist"),
        ("wordcount --input nowhere", "read_lines at wordcount.rs:"),
        ("-d probe", "a detached job cannot give its result to the program"),
        ("--resume j probe", "`--resume` needs `checkpoint.dir`"),
        ("upper x 2", "the program's SDK (bash) speaks protocol 2, and this launcher speaks 1"),
        ("upper x no", "the program broke the launcher's protocol"),
    ];
    for (call, told) in cases {
        user.launcher(&format!("run {call}")).exits(2).prints("").says(told);
    }
    user.launcher("list -o json").exits(0).prints("[]\n");
}

#[test]
fn a_worker_that_would_write_elsewhere_fails_the_job() {
    User::with_programs()
        .launcher("run -c elsewhere probe")
        .exits(1)
        .says(", a) there, but")
        .says(", b) here");
}

#[test]
fn a_worker_that_takes_another_handle_or_closure_fails_the_job() {
    let user = User::with_programs();
    for choice in ["handle", "closure"] {
        user.launcher(&format!("run -c chooses probe {choice}"))
            .exits(1)
            .prints("")
            .says("differs between the client and this worker");
    }
}

#[test]
fn the_protocol_needs_no_sdk() {
    let user = User::new();
    symlink(checkout().join("tests/e2e/programs/upper.bash"), user.path("upper")).unwrap();
    user.launcher("run -p 3 upper quiet").exits(0).prints("QUIET\n");
}

#[test]
fn options_restrict_a_program_to_one_job_and_silence_it() {
    let user = User::with_programs();
    user.write("unit.txt", "");
    user.launcher("run -Dprogram.single-job=true probe").exits(1).says("executes a second job");
    assert!(!user.path("out").exists());
    user.launcher("run -Dprogram.silence-stdout=true -c prints probe word").exits(0).prints("word\n");
    let run = user.launcher("run -o json --id j probe").exits(0).says("the sum is 10");
    assert_eq!(run.json()["id"], "j-2");
}

#[test]
fn a_failed_job_is_reported_once_with_its_panic() {
    let run = User::with_programs().launcher("run -c panics probe").exits(1).says("attempt 1 panicked: no 7");
    assert_eq!(run.stderr.matches("error: ").count(), 1, "{}", run.stderr);
}

#[test]
fn an_interrupt_ends_the_job_the_program_and_its_workers() {
    let user = User::with_programs();
    let mark = user.path("mark").display().to_string();
    let run = user.start(&format!("run --id j -c hangs probe {mark}"));
    user.await_log("j", "held on");
    let count = || {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
        String::from_utf8_lossy(&listing)
            .lines()
            .filter(|line| line.ends_with(&format!("/probe {mark}")))
            .count()
    };
    assert_eq!(count(), 2);
    run.signal(Signal::TERM);
    run.wait().exits(130);
    assert_eq!(user.status("j")["state"], "CANCELED");
    crate::support::eventually("the program's processes to end", || (count() == 0).then_some(()));
}

#[test]
fn each_operator_equals_its_plain_version() {
    User::with_programs().launcher("run -c operators probe").exits(0);
}

#[test]
fn workers_keep_their_state_from_task_to_task() {
    let loads = User::with_programs().launcher("run -Dtaskmanager.count=2 -c state probe").exits(0).stdout();
    assert!(["1\n", "2\n"].contains(&loads.as_str()), "{loads}");
}

#[test]
fn a_worker_with_another_graph_or_for_another_platform_fails_the_job_at_once() {
    let user = User::with_programs();
    let run = user.launcher("run --id j -c differs probe").exits(1);
    run.says("graph differs between the client and this worker").says("filter at probe.rs:");
    assert_eq!(user.status("j")["failures"].as_array().unwrap().len(), 1);

    let mut foreign = std::fs::read(user.path("probe")).unwrap();
    foreign[18..20].copy_from_slice(&22_u16.to_le_bytes());
    user.write("foreign", foreign);
    std::fs::set_permissions(user.path("foreign"), PermissionsExt::from_mode(0o755)).unwrap();
    user.launcher("run foreign").exits(2).says("is built for Linux on s390x").says("--target");
    let run = user.launcher("run -Dprogram.worker-file=foreign -c prints probe").exits(1);
    run.says("is built for Linux on s390x").says("name that file in `program.worker-file`");
}

#[test]
fn a_resumed_program_runs_only_the_item_that_it_skipped_and_keeps_its_counts() {
    let mut user = User::with_programs();
    let run = "run --id j --resume j -Dcheckpoint.dir=saved -c items ./probe";
    user.launcher(run).exits(0).says("without 1 skipped item");
    user.variables.push(("MENDED", "1".into()));
    user.launcher(run)
        .exits(0)
        .prints("[1, 4, 9, 16, 25, 36, 49, 64, 81, 100] of 10\n")
        .says("Job j has ended before");
    assert_eq!(user.launcher("logs j-2").stdout(), "[square 1] squaring 7\n");
}
