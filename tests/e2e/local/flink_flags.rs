//! Flink's command lines, as far as they need no Flink.

use serde_json::json;

use crate::support::User;

fn with_jar() -> User {
    let mut user = User::with_job("stages: {a: {run: ls conf}}");
    user.write("job.jar", "PK");
    user.write("flink/bin/standalone-job.sh", "");
    user.write("flink/lib/flink-dist-1.16.3.jar", "");
    user.write(
        "flink/conf/flink-conf.yaml",
        "yarn.application.type: from-flink # note\nstate.backend: rocksdb\n",
    );
    user.variables.push(("FLINK_HOME", user.path("flink").into()));
    user
}

#[test]
fn the_yarn_line_sizes_the_containers_and_flink_s_keys_draw_no_warning() {
    let flags = "-m yarn-cluster -yjm 2048 -ytm 3g -yD taskmanager.memory.process.size=4Gi -ys 2 -p 3 -yqu q -ynm n -yd";
    let run = with_jar()
        .launcher(&format!("run --dry-run -o json {flags} -Dpipeline.object-reuse -j job.jar --input x"))
        .exits(0);
    assert_eq!(run.stderr, "");
    let items = run.json()["items"].take();
    assert_eq!([&items[0]["queue"], &items[0]["application"], &items[0]["type"]], ["q", "n", "from-flink"]);
    let sizes: Vec<_> = items.as_array().unwrap()[1..].iter().map(|item| &item["memoryMiB"]).collect();
    assert_eq!(json!(sizes), json!([256, 4096, 4096, 2048]));
}

#[test]
fn the_generic_line_comes_first_and_says_what_it_ignores() {
    let user = with_jar();
    user.write("elsewhere/conf/a.txt", "");
    let run = user
        .launcher("run -t local -e remote -m yarn-cluster -yqu q -n -yt elsewhere/conf job.yaml")
        .exits(0)
        .prints("a.txt\n");
    run.says("`-e` is ignored")
        .says("`-m yarn-cluster` is ignored")
        .says("`-yqu` is ignored")
        .says("without `-s`");
    let run = user
        .launcher("run-application -t yarn-application --dry-run -Dyarn.provided.lib.dirs=x job.jar")
        .exits(0);
    run.says("`yarn.provided.lib.dirs` is ignored");
    user.configure("execution.target: local\n");
    user.launcher("run -m host:8081 -C elsewhere -yt elsewhere/conf job.yaml")
        .exits(0)
        .says("`-m host:8081` is ignored");
}

#[test]
fn what_is_not_offered_is_refused_by_name() {
    let mut user = with_jar();
    user.write("text.jar", "<html>");
    let cases = [
        ("run -t yarn-session job.jar", "the target `yarn-session` stands for a session cluster"),
        ("run -m host:8081 job.jar", "`-m host:8081` stands for a session cluster"),
        ("run -yid application_1_0001 job.jar", "-yid: an application's id stands for a session cluster"),
        ("run -py job.py job.jar", "PyFlink"),
        ("run -yj dist.jar job.jar", "`-yj` is not offered"),
        ("run -ytm 1 job.jar", "-ytm: `taskmanager.memory.process.size` cannot be `1m`"),
        ("run -s /savepoint job.yaml", "only a Flink job can start from a savepoint"),
        ("run -t k8s-per-job job.jar", "needs an image with Flink"),
        ("run -t k8s-per-job -Dkubernetes.container.image.ref=flink:1.15.4 job.jar", "holds Flink 1.15,"),
        ("run -t yarn-per-job -Dyarn.classpath.include-user-jar=top job.jar", "`ORDER`, `FIRST`"),
        ("run -Dtaskmanager.memory.flink.size=2g job.jar", "only Flink can add up the memory"),
        ("run missing.jar", "cannot read missing.jar"),
        ("run text.jar", "text.jar is not a jar"),
        ("run https://files.test/job.jar", "`local:///PATH`"),
        ("checkpoint j -full", "use `launcher savepoint ID DIR`"),
        ("savepoint -d /savepoint", "delete the savepoint's folder"),
        ("info job.jar", "no stages before its `main` has run"),
        ("cancel -s /savepoints j", "use `launcher stop -p DIR ID`"),
    ];
    for (line, told) in cases {
        user.launcher(line).exits(2).says(told);
    }
    std::fs::rename(
        user.path("flink/lib/flink-dist-1.16.3.jar"),
        user.path("flink/lib/flink-dist-1.15.0.jar"),
    )
    .unwrap();
    user.launcher("run -d -t yarn-per-job job.jar").exits(2).says("holds Flink 1.15,").says("1.16 to 2.3");
    user.variables.clear();
    user.launcher("run job.jar").exits(2).says("needs $FLINK_HOME");
    user.launcher("run --id j job.yaml").exits(1);
    user.launcher("savepoint j").exits(2).says("is not a Flink job");
}

#[test]
fn config_takes_flink_s_keys_and_values_and_still_finds_a_typo() {
    let user = User::with_job("stages: {a: {run: echo hi}}");
    user.configure(
        "rest.port: 1\ntaskmanager.memory.flink.size: 1g\njobmanager.rpc.port: 1\ntaskmanager.cuont: 1\n",
    );
    user.configure("task.cancellation.timeout: 0\nyarn.tags: ''\n");
    let warnings = user.launcher("config").exits(0).says("taskmanager.cuont").stderr;
    assert_eq!(warnings.matches("unknown option").count(), 1, "{warnings}");
    user.launcher("run -Dheartbeat.interval=30s job.yaml").exits(0).prints("hi\n");
}

#[test]
fn a_file_shared_with_flink_leaves_other_jobs_as_they_are() {
    let user = User::with_job("stages: {a: {run: ls}}");
    user.configure(
        "yarn.ship-files: missing\nexecution.savepoint.path: /s\nyarn.application.id: application_1_1\n",
    );
    user.configure("kubernetes.taskmanager.cpu: -1\nkubernetes.service-account: flink\nkubernetes.launcher.image.ref: x\n");
    user.launcher("run job.yaml").exits(0).prints("");
    let objects = user.launcher("run -t k8s-per-job --dry-run job.yaml").exits(0).stdout();
    assert!(!objects.contains("serviceAccountName: flink"));
}
