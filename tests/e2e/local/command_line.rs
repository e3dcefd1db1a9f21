//! Commands and mistakes that never get as far as a cluster.

use std::fs;
use std::path::Path;

use crate::support::{User, assert_includes, unused_address};

const JOB: &str =
    "name: n\nparams:\n  word: hi\nstages:\n  a:\n    run: |\n      echo $word\n      echo there\n";

#[test]
fn a_job_file_means_the_same_however_it_was_saved() {
    let user = User::new();
    for (name, text) in [
        ("crlf.yaml", JOB.replace('\n', "\r\n")),
        ("bom.yml", format!("\u{feff}{JOB}")),
        ("UPPER.YAML", format!("\n---\n{}", JOB.trim_end())),
    ] {
        user.write(name, text);
        user.launcher(&format!("run {name}")).exits(0).prints("hi\nthere\n");
    }
    user.write("wide.yaml", "\u{feff}name: n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    user.launcher("run wide.yaml").exits(2).says("wide.yaml:1:1: the text is not UTF-8");
}

#[test]
fn bad_input_is_refused_with_its_place_before_anything_is_created() {
    let user = User::new();
    user.write("data/in.txt", "x\n");
    let k8s = "-t k8s-per-job -Dkubernetes.launcher.image.ref=i";
    for (options, stages, told) in [
        ("", "a: {from: {b: hash}}\n  b: {from: {a: hash}}", "job.yaml:2:3: the stages form a cycle"),
        ("", "a: {read: missing.txt}", "job.yaml:2:7: missing.txt does not exist"),
        ("", "a: {read: 'data/*.csv'}", "job.yaml:2:7: nothing matches data/*.csv"),
        ("", "a: {read: 'ftp://host/x'}", "is a URL"),
        ("", "a: {read: 's3://id:key@bucket/x'}", "the name of a bucket"),
        ("", "a: {run: x, write: 'gs://bucket/'}", "is a whole bucket"),
        (
            "",
            "a: {each: [1, 2]}\n  b: {from: {a: forward}, parallelism: 3}",
            "job.yaml:3:3: `forward` pairs tasks one to one",
        ),
        ("-p 1000000", "a: {run: x}\n  b: {run: x}", "more than 1000000 tasks"),
        ("", "a: {run: x, write: o}\n  b: {run: x, write: o/p}", "overlap"),
        ("-Doutput.overwrite=true", "a: {read: data, write: data}", "which the job uses"),
        ("-Doutput.overwrite=true", "a: {run: x, write: .}", "which the job uses"),
        ("-Dtaskmanager.memory.process.size=lots", "a: {run: x}", "cannot be `lots`"),
        ("-Dtaskmanager.memory.process.size=512", "a: {run: x}", "a size of at least 32 MiB"),
        ("-Dtaskmanager.count=1", "a: {run: x}\n  b: {run: x, resources: {gpu: 1}}", "cannot share one"),
        ("", "a: {run: x, resources: {gpus: 1}}", "did you mean `gpu`"),
        ("-p 0", "a: {run: x}", "--parallelism: `parallelism.default` cannot be `0`"),
        ("-t kube", "a: {run: x}", "unknown target `kube`"),
        (k8s, "a: {run: x}", "cannot use the kubeconfig"),
        (k8s, "a: {run: x, write: /tmp/out}", "would vanish with the pods"),
        (
            &format!("{k8s} -d"),
            "a: {run: x, write: out}",
            "job.yaml:2:15: a detached job cannot bring its output back",
        ),
        (&format!("{k8s} -Dship.max-size=1"), "a: {read: data}", "`ship.max-size`"),
    ] {
        user.write("job.yaml", format!("stages:\n  {stages}\n"));
        user.launcher(&format!("run {options} job.yaml")).exits(2).prints("").says(told).says("hint: ");
    }
    user.write("job.yaml", "#".repeat(5 << 20));
    user.launcher("run job.yaml").exits(2).says("larger than the limit of 4 MiB");
    user.launcher("list -o json").exits(0).prints("[]\n");
    assert_eq!(user.names_in(""), ["data", "job.yaml"]);
}

#[test]
fn an_unreachable_cluster_is_named() {
    let user = User::with_job(JOB);
    let port = unused_address("127.0.0.1").port();
    let cluster = format!("clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{port}'}}}}]");
    user.write(
        "kubeconfig",
        format!("current-context: c\ncontexts: [{{name: c, context: {{cluster: c}}}}]\n{cluster}"),
    );
    let options = "-t k8s-per-job -Dkubernetes.config.file=kubeconfig -Dkubernetes.launcher.image.ref=i";
    for command in
        [format!("run {options} job.yaml"), format!("status j {options}"), format!("list {options}")]
    {
        user.launcher(&command)
            .exits(3)
            .says(&format!("cannot reach the cluster at http://127.0.0.1:{port}"))
            .says("hint: ");
    }
}

#[test]
fn a_misspelt_field_in_a_pod_template_is_refused() {
    let user = User::with_job(JOB);
    user.write("pod.yaml", "spec:\n  containers:\n    - name: launcher\n      resources: {limits: {cpu: 1}}\n      volumeMount: []\n");
    let run = user
        .launcher("run -t k8s-per-job -Dkubernetes.pod-template-file.default=pod.yaml --dry-run job.yaml");
    run.exits(2).says("pod.yaml:5:7: a pod has no field `volumeMount` here");
}

#[test]
fn text_in_a_manifest_stays_text_for_kubectl() {
    let options =
        "-t k8s-per-job -Dkubernetes.launcher.image.ref=i -Dcontainerized.taskmanager.env=A:on,B:1_000";
    let objects =
        User::with_job(JOB).launcher(&format!("run --dry-run --id no {options} job.yaml")).exits(0).stdout();
    assert!(
        ["name: 'no'", "value: 'on'", "value: '1_000'"].iter().all(|quoted| objects.contains(quoted)),
        "{objects}"
    );
}

#[test]
fn each_layer_of_configuration_beats_the_one_below() {
    let user = User::with_job("stages: {a: {run: x}}");
    user.write("own.yaml", "config: {parallelism: {default: 3}}\nstages: {a: {run: x}}");
    user.write("../conf/config.yaml", "parallelism.default: 2");
    for (rest, tasks) in [
        ("job.yaml", 2),
        ("own.yaml", 3),
        ("-Dparallelism.default=4 own.yaml", 4),
        ("-p 5 -Dparallelism.default=4 own.yaml", 5),
    ] {
        assert_eq!(
            user.launcher(&format!("info -o json {rest}")).exits(0).json()["stages"][0]["tasks"],
            tasks,
            "{rest}"
        );
    }
}

#[test]
fn config_shows_origins_masks_secrets_and_warns_of_typos() {
    let config = User::new()
        .launcher("config -Dtaskmanger.count=3 -Dcontainerized.taskmanager.env.DB_PASSWORD=hunter2");
    let rows = config.exits(0).says("did you mean `taskmanager.count`?").stdout();
    let row = |key: &str| {
        rows.lines().find(|row| row.starts_with(key)).unwrap().split_whitespace().skip(1).collect::<Vec<_>>()
    };
    assert_eq!(row("execution.target"), ["local", "default"]);
    assert_eq!(row("containerized.taskmanager.env.DB_PASSWORD"), ["******", "-D"]);
    assert!(matches!(row("taskmanager.count")[..], ["2", file] if file.ends_with("conf/config.yaml")));
}

#[test]
fn info_gives_the_order_of_stages() {
    let user = User::with_job(include_str!("../../../examples/stages.yaml"));
    assert!(
        user.launcher("info job.yaml")
            .exits(0)
            .stdout()
            .ends_with("Order: prices and orders, then totals, then revenue\n")
    );
}

#[test]
fn all_that_follows_the_job_file_is_the_job_s() {
    User::with_job(JOB).launcher("run job.yaml --word -sae").exits(0).prints("-sae\nthere\n");
}

#[test]
fn init_overwrites_nothing() {
    let user = User::new();
    user.write("wordcount.yaml", "mine");
    user.launcher("init").exits(2).says("exists already");
    assert_eq!(user.names_in(""), ["wordcount.yaml"]);
}

#[test]
fn completions_know_the_flags() {
    assert!(User::new().launcher("completions bash").exits(0).stdout().contains("--detached"));
}

#[test]
fn a_record_of_format_1_still_opens() {
    let user = User::new();
    user.write("../state/jobs/stored/record.json", include_str!("record-format-1.json"));
    let stored: serde_json::Value = serde_json::from_str(include_str!("record-format-1.json")).unwrap();
    assert_includes(&user.status("stored"), &stored["status"]);
    assert_eq!(user.transitions("stored", "a"), ["WAITING 0", "RUNNING 0", "FINISHED 0"]);
    user.launcher("logs stored").exits(0).prints("[a 0] trying\n[a 0 attempt 1] trying\ndone\n");
}

#[test]
fn the_options_page_and_the_sample_configuration_match_the_code() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let table = launcher_config::reference_table();
    assert!(
        fs::read_to_string(root.join("docs/configuration.md")).unwrap().ends_with(&table),
        "end the page with:\n{table}"
    );

    let sample = fs::read_to_string(root.join("conf/config.yaml")).unwrap();
    let uncommented: Vec<_> = sample
        .lines()
        .skip_while(|line| !line.is_empty())
        .map(|line| line.strip_prefix("# ").unwrap_or(line))
        .collect();
    let user = User::new();
    user.write("../conf/config.yaml", uncommented.join("\n"));
    let config = user.launcher("config").exits(0);
    assert!(config.stderr.is_empty() && config.stdout().contains("k8s-per-job"), "{}", config.stderr);
}

#[test]
fn the_doctor_tries_the_stores_and_says_why_a_cluster_is_out_of_reach() {
    let user = User::new();
    user.launcher("doctor -Dcheckpoint.dir=saved").exits(0).shows("this machine can write and read");
    assert_eq!(user.names_in("saved"), [""; 0]);
    user.write("file", "");
    user.launcher("doctor -Dhistory.dir=file/below").exits(3).shows("file/below").shows("hint: ");
    user.launcher("doctor -t k8s-per-job")
        .exits(3)
        .shows("error    connection     cannot use the kubeconfig");
}

#[test]
fn a_launcher_without_its_static_twin_says_so() {
    let user = User::with_job("stages: {a: {run: 'true'}}");
    let alone = user.script(&[], r#"cp "$launcher" . && ./launcher run -t k8s-per-job --dry-run job.yaml"#);
    alone.exits(2).says("launcher-static, which clusters run").says("keep it beside `launcher`");
}

#[test]
fn pods_ask_for_the_launcher_s_architecture_unless_an_image_s_user_has_chosen_nodes() {
    let user = User::with_job("stages: {a: {run: 'true'}}");
    let selector = |options: &str| {
        let objects = user
            .launcher(&format!("run -t k8s-per-job --dry-run -o json {options} job.yaml"))
            .exits(0)
            .json();
        objects["items"].as_array().unwrap().last().unwrap()["spec"]["nodeSelector"].clone()
    };
    let chosen = "-Dkubernetes.taskmanager.node-selector=pool:a";
    let image = "-Dkubernetes.launcher.image.ref=i";
    let architecture = launcher_runtime::binary::architecture();
    assert_eq!(selector(chosen)["kubernetes.io/arch"], architecture);
    assert_eq!(selector(image)["kubernetes.io/arch"], architecture);
    assert_eq!(
        selector(&format!("{image} {chosen}")),
        serde_json::json!({"kubernetes.io/os": "linux", "pool": "a"})
    );
    let foreign = "run -t k8s-per-job --dry-run -Dkubernetes.taskmanager.node-selector=kubernetes.io/arch:mips job.yaml";
    user.launcher(foreign).exits(2).says("the pods ask for mips nodes");
}
