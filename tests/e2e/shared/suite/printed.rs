//! What a job prints reaches its user whole and unchanged, and secrets reach nobody else.

use rustix::process::Signal;

use crate::support::{User, numbers};

#[test]
fn a_long_result_is_kept_whoever_was_attached() {
    let user = User::with_job("stages: {a: {run: 'echo begun >&2; sleep 1; seq 1000000'}}");
    user.launcher("run -d --id detached job.yaml").exits(0);
    let closed = user.start("run --id closed job.yaml");
    user.await_log("closed", "begun");
    closed.signal(Signal::HUP);
    user.launcher("run -o json --id json job.yaml").exits(0);

    let whole = numbers(1_000_000);
    for id in ["detached", "closed", "json"] {
        assert!(user.launcher(&format!("logs {id} --printed --follow")).exits(0).stdout() == whole, "{id}");
        user.place.await_released(id);
    }
    assert!(user.launcher("logs detached").exits(0).stdout() == format!("[a 0] begun\n{whole}"));
    assert!(user.launcher("run --id detached job.yaml").exits(0).stdout() == whole);
    assert_eq!(user.launcher("list -o json").exits(0).json().as_array().unwrap().len(), 3);
}

#[test]
fn only_text_gets_its_last_line_ended() {
    let user = User::with_job(r"stages: {a: {each: [text, 'bin\0ary', more], run: 'printf $LAUNCHER_ITEM'}}");
    user.launcher("run job.yaml").exits(0).prints("text\nbin\0arymore\n");
}

#[test]
fn a_job_without_a_result_prints_none() {
    let user =
        User::with_job("stages: {a: {parallelism: 2, retries: 0, run: 'echo half; [ $LAUNCHER_TASK = 0 ]'}}");
    user.launcher("run -d --id j job.yaml").exits(0);
    user.launcher("logs j --printed --follow").exits(1).prints("").says("job j failed");
}

#[test]
fn secrets_are_masked_in_logs_and_failures_but_never_in_a_result() {
    let user = User::with_job(
        r#"
params: {code: 0}
stages:
  a:
    env: {KEY: {secret: cloud, key: key}}
    retries: 0
    run: |
      echo "$KEY $DB_PASSWORD" >&2
      echo "{\"rows\": 42} $DB_PASSWORD"
      exit $code"#,
    );
    user.place.add_secret("cloud", "key", "{\n\"private_key\":\"abcdef0123\"\n#$k9!%&*Z\n}\n");
    user.configure(&user.place.secret_variables(&[("DB_PASSWORD", "hunter2")]));

    user.launcher("run -d --id j job.yaml").exits(0);
    user.launcher("logs j --printed --follow").exits(0).prints("{\"rows\": 42} hunter2\n");
    user.launcher("logs j --task 0")
        .exits(0)
        .prints("[a 0] {\n[a 0] ******\n[a 0] ******\n[a 0] }\n[a 0]  ******\n");
    user.launcher("run --id failed job.yaml --code 3")
        .exits(1)
        .says("  the end of its stdout:\n  > {\"rows\": 42} ******\n");
    assert_eq!(user.status("failed")["failures"][0]["stdout"], "{\"rows\": 42} ******\n");
    for id in ["j", "failed"] {
        let record = user.place.record(id);
        assert!(!record.contains("hunter2") && record.contains(r#""printed":{"bytes":"""#), "{record}");
    }
}

#[test]
fn a_url_s_password_and_signature_are_in_no_status_or_page() {
    let user = User::with_job(
        "stages: {a: {each: ['https://me:9/hunter2@files.test/a?sig=hunter3'], retries: 0, run: 'echo $LAUNCHER_ITEM; echo no $LAUNCHER_ITEM >&2; false'}}",
    );
    let run = user.launcher("run --id j job.yaml").exits(1).says("input: https://…@files.test/a?…");
    user.launcher("ui j --export page.html").exits(0);
    let shown = ["status j", "status j -o json", "status j --events"]
        .map(|line| user.launcher(line).exits(0).stdout());
    let page = std::fs::read_to_string(user.path("page.html")).unwrap();
    assert!(page.contains("files.test") && ![shown.concat(), run.stderr, page].concat().contains("hunter"));
}
