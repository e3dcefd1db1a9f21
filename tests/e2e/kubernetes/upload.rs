//! Jobs with no image of ours, whose client uploads its own binary.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::helm::REPOSITORY;
use crate::place::{GATE, given};
use crate::support::{Ended, Running, User, eventually};

const HELLO: &str = "stages: {a: {run: echo hello}}";
const BUSYBOX: &str = "localhost/busybox:lab";

/// A user whose launcher is a copy without symbols, which is much less to upload.
struct Uploader(User);

impl Uploader {
    fn new(job: &str) -> Self {
        let user = User::with_job(job);
        let config = user.place.config();
        // The unpacked debug build would not fit the small pods' memory before it is written out.
        let is_kept = |line: &&str| !line.contains("launcher.image.ref") && !line.contains("memory");
        user.write("../conf/config.yaml", config.split_inclusive('\n').filter(is_kept).collect::<String>());
        user.script(&[], r#"cp "$launcher" . && strip -o launcher-static "$launcher-static""#).exits(0);
        Self(user)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.0.command_of(self.0.path("launcher"));
        command.args(line.split_whitespace());
        command
    }

    fn launcher(&self, line: &str) -> Ended {
        Running::new(self.command(line)).wait()
    }

    /// The name and the UID of each ConfigMap of the launcher. The holder is the first.
    fn uploaded(&self) -> Vec<(String, String)> {
        let columns = "custom-columns=:.metadata.name,:.metadata.uid";
        let table =
            self.0.place.kubectl(&format!("get configmaps -l launcher.dev/binary --no-headers -o {columns}"));
        let row =
            |line: &str| line.split_once(' ').map(|(name, uid)| (name.to_owned(), uid.trim().to_owned()));
        table.lines().filter_map(row).collect()
    }
}

#[test]
fn clients_that_upload_at_once_store_it_once_and_it_goes_with_the_last_job() {
    let uploader = Uploader::new(HELLO);
    let place = &uploader.0.place;
    let runs = ["a", "b"].map(|id| Running::new(uploader.command(&format!("run --id {id} job.yaml"))));
    for run in runs {
        run.wait().exits(0).prints("hello\n");
    }
    let uploaded = uploader.uploaded();
    let bytes = uploader.0.path("launcher-static").metadata().unwrap().len();
    assert_eq!(uploaded.len() as u64, bytes.div_ceil(1_040_000) + 1);

    place.kubectl("delete job a --cascade=foreground");
    uploader.launcher("run --id c job.yaml").exits(0).prints("hello\n");
    place.kubectl("delete job b --cascade=foreground");
    assert_eq!(uploader.uploaded(), uploaded);

    // This job starts while the garbage collector is removing the parts.
    place.kubectl("delete job c");
    place.kubectl(&format!("wait configmap/{} --for=delete --timeout=120s", uploaded[0].0));
    uploader.launcher("run --id d job.yaml").exits(0).prints("hello\n");
    place.kubectl("delete job d");
    place.await_empty();
}

#[test]
fn an_upload_that_was_cut_off_is_completed_and_a_damaged_one_never_runs() {
    let uploader = Uploader::new(HELLO);
    let place = &uploader.0.place;
    let cut_off = Running::new(uploader.command("run --id a job.yaml"));
    eventually("the first parts", || {
        (place.kubectl("get configmaps -l launcher.dev/binary -o name").lines().count() > 1).then_some(())
    });
    cut_off.signal(rustix::process::Signal::KILL);
    cut_off.wait();
    uploader.launcher("run --id b job.yaml").exits(0).prints("hello\n");
    uploader.launcher("run --id a job.yaml").exits(0).prints("hello\n");

    // A part's own checksum holds, so only the pinned one can tell.
    let names = uploader.uploaded();
    let part =
        |number: usize| place.try_kubectl(&format!("get configmap {} -o json", names[number + 1].0)).json();
    let mut damaged = part(2);
    damaged["binaryData"]["0002.gz"] = part(3)["binaryData"]["0003.gz"].clone();
    damaged["metadata"]["resourceVersion"] = Value::Null;
    place.kubectl("wait pods --all --for=delete --timeout=120s");
    place.kubectl(&format!("delete configmap {}", names[3].0));
    place.create(&damaged);
    uploader.launcher("run -d --id c job.yaml").exits(0);
    let reason = "the uploaded launcher is damaged; delete this namespace's ConfigMaps";
    uploader
        .0
        .await_status("c", |status| status["reason"].as_str().is_some_and(|said| said.contains(reason)));
}

#[test]
fn pods_that_the_job_manager_starts_fetch_it_from_there_in_debian_and_in_busybox() {
    for (base, tasks) in
        [(given("TASK_IMAGE"), given("TASK_IMAGE")), (BUSYBOX.to_owned(), given("TASK_IMAGE"))]
    {
        let uploader = Uploader::new(&format!("stages: {{a: {{run: '{GATE}; echo $HOSTNAME'}}}}"));
        let Uploader(user) = &uploader;
        user.place.enforce_restricted();
        user.configure(&format!(
            "kubernetes.launcher.base-image: {base}\nkubernetes.container.image.ref: {tasks}\n"
        ));
        uploader.launcher("run -d --id j job.yaml").exits(0);
        user.await_log("j", "begun");
        let job_manager = &user.place.pods("j", "jobmanager")[0]["spec"];
        assert_eq!(job_manager["containers"][0]["image"], base);
        assert_eq!(job_manager["nodeSelector"]["kubernetes.io/os"], "linux");

        user.place.kill_task_manager("j", "j-tm-1-1");
        let second = eventually("a second attempt", || {
            let attempts = user.launcher("logs j").stdout().matches("begun").count();
            (attempts == 2).then(|| user.place.pods("j", "taskmanager").remove(0))
        });
        let volumes = second["spec"]["volumes"].as_array().unwrap().iter();
        let volumes: BTreeSet<_> = volumes.map(|volume| volume["name"].as_str().unwrap()).collect();
        assert!(volumes.contains("launcher-bin") && !volumes.contains("launcher-packed"), "{volumes:?}");
        user.place.open_gates("j");
        user.launcher("logs j --printed --follow").exits(0).prints("j-tm-1-2\n");
    }
}

#[test]
fn tasks_get_the_pod_s_variables_as_they_are() {
    let uploader = Uploader::new("stages: {a: {run: [env]}}");
    for name in ["from", "my.option"] {
        let variables =
            uploader.launcher(&format!("run -Dcontainerized.taskmanager.env.{name}=kept job.yaml"));
        variables.exits(0).shows(&format!("{name}=kept\n"));
    }
}

#[test]
fn an_administrator_can_forbid_it_and_a_quota_says_how_much_room_it_needs() {
    let uploader = Uploader::new(HELLO);
    let Uploader(user) = &uploader;
    user.place.add_quota("few", "configmaps=10");
    uploader.launcher("doctor").exits(3).shows("and the quota `few` has room for");
    uploader.launcher("run job.yaml").exits(3).says("cannot upload the launcher").says("ask for room for");
    user.place.await_empty();
    user.place.kubectl("delete quota few");

    // The policy is for the whole cluster, so the test narrows it to its own namespace.
    let namespace = &user.place.namespace;
    let policy = std::fs::read_to_string(format!("{REPOSITORY}/manifests/require-image.yaml")).unwrap();
    let selector = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    user.write(
        "policy.yaml",
        policy.replace("launcher-require-image", namespace) + &format!("  matchResources: {selector}\n"),
    );
    user.place.kubectl("apply -f policy.yaml");
    let refusal = "the launcher may not be uploaded here, so name its image";
    eventually("the policy to hold", || uploader.launcher("doctor").stdout().contains(refusal).then_some(()));
    let refused = uploader.launcher("run job.yaml");
    let with_image =
        uploader.launcher(&format!("run -Dkubernetes.launcher.image.ref={} job.yaml", given("IMAGE")));
    user.place.kubectl("delete -f policy.yaml");
    refused.exits(3).says(refusal);
    with_image.exits(0).prints("hello\n");
    assert_eq!(uploader.uploaded(), []);
}

#[test]
fn an_image_of_another_version_fails_the_job_at_once() {
    let user = User::with_job(HELLO);
    let objects = user.launcher("run --dry-run --id j job.yaml").exits(0).stdout();
    let flag = concat!("--client-version=", env!("CARGO_PKG_VERSION"));
    user.write("objects.yaml", objects.replace(flag, "--client-version=0.0.1"));
    user.place.kubectl("apply -f objects.yaml");
    let failed = user.launcher("status j --follow").exits(1);
    failed
        .says("has another version of the launcher")
        .says("the job's client is 0.0.1")
        .says("`launcher image push`");
    user.place.await_released("j");
    // No JobManager has given the applied objects an owner.
    user.launcher("delete j").exits(0);
    user.place.await_empty();
}
