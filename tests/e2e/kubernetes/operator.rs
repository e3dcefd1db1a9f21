//! LauncherJobs and ScheduledLauncherJobs, under an operator that has Roles in one namespace.

use serde_json::{Value, json};

use crate::helm::OPERATOR_PODS;
use crate::place::{GATE, given};
use crate::stores::server::{KEY_ID, Server};
use crate::support::{User, eventually};

const HELLO: &str = "job: {stages: {a: {run: echo hello}}}";

/// A spec's `job`, which prints `word` once its gate is open.
fn held(word: &str) -> String {
    format!("job: {{stages: {{a: {{run: '{GATE}; echo {word}'}}}}}}")
}

fn leader(user: &User) -> String {
    let holder = || user.place.kubectl("get lease launcher-operator -o jsonpath={.spec.holderIdentity}");
    eventually("a leader", || Some(holder()).filter(|name| !name.is_empty()))
}

fn metrics(user: &User, pod: &str) -> String {
    user.place.kubectl(&format!("exec {pod} -- wget -qO- http://127.0.0.1:8080/metrics"))
}

#[test]
fn the_commands_work_on_resources_and_each_end_shows_in_the_status() {
    let user = User::with_operator(json!({}));
    user.apply_job(
        "good",
        "{params: {number: '007'}, job: {params: {number: none}, stages: {a: {run: 'echo note >&2; echo $number'}}}}",
    );
    user.apply_job("bad", "{job: {stages: {a: {retries: 0, run: 'echo oops >&2; exit 7'}}}}");
    user.apply_job("slow", &format!("{{{}}}", held("never")));
    user.apply_job("brief", &format!("{{ttlSecondsAfterFinished: 1, {HELLO}}}"));

    let good = user.await_condition("ljob/good", "Complete");
    assert_eq!((&good["observedGeneration"], &good["stages"][0]["state"]), (&json!(1), &json!("FINISHED")));
    let row = user.place.kubectl("get ljob good --no-headers");
    assert_eq!(row.split_whitespace().take(4).collect::<Vec<_>>(), ["good", "FINISHED", "1/1", "1/1"]);
    user.launcher("logs good").exits(0).prints("[a 0] note\n007\n");

    let bad = user.await_condition("ljob/bad", "Failed");
    assert_eq!(
        (&bad["reason"], &bad["failures"][0]["stderr"]),
        (&user.status("bad")["reason"], &json!("oops\n"))
    );
    user.await_condition("ljob/slow", "Running");
    user.launcher("cancel slow").exits(0);
    assert_eq!(user.await_condition("ljob/slow", "Failed")["state"], "CANCELED");
    ["Submitted", "Started", "Finished", "Failed", "Canceled"]
        .iter()
        .for_each(|reason| user.await_event(reason));

    user.place.kubectl("wait ljob/brief --for=delete --timeout=120s");
    eventually("the expired job's record to go", || {
        (user.launcher("list -o json").exits(0).json().as_array()?.len() == 3).then_some(())
    });
    let counted = metrics(&user, &leader(&user));
    for line in [
        "jobs_submitted_total{namespace=\"NS\"} 4",
        "jobs_ended_total{namespace=\"NS\",state=\"FINISHED\"} 2",
        "jobs{namespace=\"NS\",state=\"FAILED\"} 1",
    ] {
        assert!(counted.contains(&line.replace("NS", &user.place.namespace)), "no `{line}` in:\n{counted}");
    }
}

#[test]
fn a_resource_reads_and_writes_a_bucket_with_a_granted_secret() {
    let values =
        json!({"grants": {"secrets": ["variable-*"]}, "config": {"history.dir": "s3://data/history"}});
    let user = User::with_operator(values);
    let server = Server::start_unannounced(&user);
    user.write("in/numbers", "k\t1\nk\t2\n");
    server.upload(&user, "in");
    let variables = user.place.secret_variables(&[
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", &server.secret),
        ("AWS_ENDPOINT_URL", &server.endpoint()),
    ]);
    let config = format!("{{{}}}", variables.trim());
    let stage = "{read: {path: 's3://data/in'}, combine: sum, write: {path: 's3://data/out'}}";
    user.apply_job("j", &format!("{{job: {{config: {config}, stages: {{a: {stage}}}}}}}"));
    user.await_condition("ljob/j", "Complete");
    server.download(&user, "out");
    assert_eq!(user.parts("out"), b"k\t3\n");
    assert!(server.keys().contains(&format!("history/{}/records/j.json", user.place.namespace)));
}

#[test]
fn a_killed_leader_changes_nothing_and_an_ended_job_stays_ended() {
    let user = User::with_operator(json!({"replicas": 2}));
    user.apply_job("j", &format!("{{{}}}", held("$LAUNCHER_ATTEMPT")));
    user.await_log("j", "begun");
    let (first, pods) = (leader(&user), user.place.kubectl(&format!("get pods -o name {OPERATOR_PODS}")));
    let leads = pods.lines().map(|pod| metrics(&user, pod).contains("launcher_operator_leader 1"));
    assert_eq!(leads.filter(|&leads| leads).count(), 1);

    user.place.kubectl(&format!("delete pod {first} --force --grace-period=0"));
    user.place.open_gates("j");
    let ended = user.await_condition("ljob/j", "Complete");
    assert_eq!((&ended["output"], user.events("j", "jobmanager").len()), (&json!("0\n"), 1));

    user.place.kubectl("delete job j --cascade=foreground");
    user.stop_operator();
    user.place.kubectl("scale deployment/launcher-operator --replicas=1");
    user.apply_job("later", &format!("{{{HELLO}}}"));
    user.await_condition("ljob/later", "Complete");
    assert_eq!(user.resource_status("ljob/j"), ended);
    assert_eq!(user.place.kubectl("get jobs,pods -o name -l launcher.dev/job-id=j"), "");
}

#[test]
fn an_edit_is_ignored_and_said_to_be_until_suspend_starts_the_job_afresh() {
    let user = User::with_operator(json!({}));
    user.apply_job("j", &format!("{{suspend: true, {}}}", held("first")));
    assert_eq!(user.await_condition("ljob/j", "Suspended")["state"], "SUSPENDED");
    assert_eq!(user.place.kubectl("get jobs -o name"), "");

    user.apply_job("j", &format!("{{suspend: false, {}}}", held("first")));
    user.await_log("j", "begun");
    user.apply_job("j", &format!("{{suspend: false, {HELLO}}}"));
    assert_eq!(user.await_condition("ljob/j", "UpToDate=False")["state"], "RUNNING");

    user.apply_job("j", &format!("{{suspend: true, {HELLO}}}"));
    user.await_condition("ljob/j", "Suspended");
    user.place.await_released("j");
    user.apply_job("j", &format!("{{suspend: false, {HELLO}}}"));
    let ended = user.await_condition("ljob/j", "Complete");
    assert_eq!((&ended["output"], &ended["observedGeneration"]), (&json!("hello\n"), &json!(5)));
    user.await_condition("ljob/j", "UpToDate");
}

#[test]
fn files_come_inline_from_config_maps_and_from_addresses() {
    let user = User::new();
    // Too large for the job's Secret, however it is compressed.
    let serve = "trap exit TERM; head -c 3000000 /dev/urandom > /tmp/big; httpd -f -p 8080 -h /tmp & wait";
    user.place.create(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [
        {"name": "web", "image": given("IMAGE"), "command": ["sh", "-c", serve],
         "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}}]}}),
    );
    user.place.kubectl("wait pod/web --for=condition=Ready --timeout=120s");
    let site = user.place.kubectl("get pod web -o jsonpath=http://{.status.podIP}:8080");
    let sum = user.place.kubectl("exec web -- sha256sum /tmp/big").replace("/tmp/", "");
    user.install_operator(json!({"grants": {"configMaps": ["words"], "urls": [site]}}));

    let spec = |name: &str, sha256: &str| {
        let files = json!([
            {"path": "run.sh", "content": "#!/bin/sh\ncat one all/b; sha256sum big", "executable": true},
            {"path": "one", "configMap": {"name": "words", "key": "a"}},
            {"path": "all", "configMap": {"name": "words"}},
            {"path": "big", "url": format!("{site}/{name}"), "sha256": sha256},
        ]);
        json!({"files": files, "job": {"stages": {"a": {"run": ["./run.sh"]}}}}).to_string()
    };
    user.apply_job("j", &spec("big", &sum[..64]));
    user.await_reason("ljob/j", "there is no ConfigMap `words`");
    user.place.kubectl("create configmap words --from-literal=a=A --from-literal=b=B");
    assert_eq!(user.await_condition("ljob/j", "Complete")["output"], format!("AB{sum}"));

    user.apply_job("changed", &spec("big", &"0".repeat(64)));
    user.await_reason("ljob/changed", &format!("spec.files[3]: the file's SHA-256 is {}", &sum[..64]));
    user.apply_job("absent", &spec("absent", &sum[..64]));
    user.await_reason("ljob/absent", "404");
}

#[test]
fn a_mistake_or_a_missing_grant_or_right_is_named_and_creates_nothing() {
    let user = User::with_operator(json!({"grants": {"secrets": ["team-*"]}}));
    user.try_apply("LauncherJob", "j", &format!("{{suspended: true, {HELLO}}}"))
        .exits(1)
        .says("spec.suspended");
    user.try_apply("LauncherJob", "j", &format!("{{files: [{{path: a}}], {HELLO}}}"))
        .exits(1)
        .says("files[0]");

    let with_secret = |name: &str| {
        format!("{{job: {{stages: {{a: {{env: {{K: {{secret: {name}, key: k}}}}, run: 'echo ${{#K}}'}}}}}}}}")
    };
    let cases = [
        ("{job: {stages: {a: {run: x, from: {b: hash}}}}}".to_owned(), "spec.job.stages.a.from"),
        (with_secret("admin"), "does not grant the Secret `admin`"),
        (format!("{{podTemplate: {{spec: {{hostPID: true}}}}, {HELLO}}}"), "the pod field `spec.hostPID`"),
        (format!("{{podTemplate: {{spec: {{nodeSelectr: {{}}}}}}, {HELLO}}}"), "nodeSelectr"),
    ];
    for (spec, reason) in cases {
        user.apply_job("j", &spec);
        user.await_reason("ljob/j", reason);
        assert_eq!(user.await_condition("ljob/j", "Accepted=False")["state"], "REFUSED");
    }
    assert_eq!(user.place.kubectl("get jobs -o name"), "");

    let role = user.place.kubectl("get role launcher-operator-jobs -o json");
    let replace_role = |text: &str| {
        let mut role: Value = serde_json::from_str(text).unwrap();
        role["metadata"]["resourceVersion"].take();
        user.write("role.json", role.to_string());
        user.place.kubectl("replace -f role.json");
    };
    replace_role(&role.replace("\"secrets\"", "\"services\""));
    user.place.add_secret("team-a", "k", "four");
    user.apply_job("j", &with_secret("team-a"));
    user.await_reason("ljob/j", r#"Resources:["secrets"], Verbs:["create"]"#);
    replace_role(&role);
    assert_eq!(user.await_condition("ljob/j", "Complete")["output"], "4\n");
}

#[test]
fn a_namespace_can_be_deleted_in_mid_job_with_the_operator_up_or_down() {
    let teams = [User::new(), User::new()];
    let admin =
        User::with_operator(json!({"namespaces": teams.each_ref().map(|team| &team.place.namespace)}));
    let delete = |team: &User| {
        team.place.kubectl(&format!("delete namespace {} --timeout=150s", team.place.namespace))
    };
    teams.iter().for_each(|team| team.apply_job("j", &format!("{{{}}}", held("never"))));
    teams.iter().for_each(|team| _ = team.await_log("j", "begun"));

    delete(&teams[0]);
    teams[1].apply_job("still-served", &format!("{{{HELLO}}}"));
    teams[1].await_condition("ljob/still-served", "Complete");
    admin.stop_operator();
    delete(&teams[1]);
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn schedules_fire_and_follow_their_policies() {
        let user = User::with_operator(json!({}));
        let schedule = |name: &str, fields: &str, spec: &str| {
            let spec = format!("{{schedule: '* * * * *', {fields}, jobTemplate: {{spec: {{{spec}}}}}}}");
            user.try_apply("ScheduledLauncherJob", name, &spec).exits(0);
        };
        let jobs_of =
            |name: &str| user.place.kubectl(&format!("get ljob -o name -l launcher.dev/schedule={name}"));
        let zone = "timeZone: Asia/Kathmandu, timeParams: {offset: '%z'}, successfulJobsHistoryLimit: 1";
        schedule("zone", zone, "job: {params: {offset: none}, stages: {a: {run: echo $offset}}}");
        schedule("forbid", "concurrencyPolicy: Forbid", &held("never"));
        schedule("replace", "concurrencyPolicy: Replace", &held("never"));
        schedule("paused", "suspend: true", HELLO);
        schedule("nowhere", "timeZone: Europe/Atlantis", HELLO);
        user.await_reason("sljob/nowhere", "Europe/Atlantis");

        let [zone, forbid, replace] = ["zone", "forbid", "replace"]
            .map(|name| eventually("a first run", || jobs_of(name).lines().next().map(str::to_owned)));
        assert_eq!(user.await_condition(&zone, "Complete")["output"], "+0545\n");
        ["RunSkipped", "JobReplaced"].iter().for_each(|reason| user.await_event(reason));
        user.place.kubectl(&format!("wait {zone} {replace} --for=delete --timeout=120s"));
        eventually("the replacement", || (jobs_of("replace").lines().count() == 1).then_some(()));
        assert_eq!((jobs_of("forbid").trim(), jobs_of("paused").trim()), (forbid.as_str(), ""));
        assert!(user.resource_status("sljob/zone")["lastSuccessfulTime"].is_string());

        user.place.kubectl("delete sljob --all");
        eventually("all jobs to go", || user.place.kubectl("get ljob,jobs -o name").is_empty().then_some(()));
    }
}
