//! Tests of what the operator admits, and of how it words a refusal.

use launcher_planner::Engines;

use super::*;
use crate::grants::allowance;

const ENGINES: Engines = Engines(&[&launcher_flink::Flink]);

fn spec(fields: &str) -> LauncherJobSpec {
    let mut spec = json!({"job": {"stages": {"a": {"run": "true"}}}});
    let fields: Value = Document::parse(Path::new("spec"), fields.to_owned()).unwrap().typed().unwrap();
    spec.merge_from(fields);
    serde_json::from_value(spec).unwrap()
}

fn admit(
    spec: &LauncherJobSpec,
    name: &str,
    allowance: &Allowance,
    engines: Engines,
) -> Result<Admitted, Problem> {
    Rules { defaults: &Config::default(), allowance: allowance.clone(), engines }.admit(spec, name)
}

fn refusal(fields: &str, grants: &str) -> Option<String> {
    admit(&spec(fields), "j", &allowance(grants), ENGINES).err().map(|problem| problem.to_reason())
}

#[test]
fn every_way_to_a_right_needs_its_grant() {
    let ours =
        |fields: &str| format!("podTemplate: {{spec: {{containers: [{{name: launcher, {fields}}}]}}}}");
    let pod = |fields: &str| format!("podTemplate: {{spec: {{{fields}}}}}");
    let option = |line: &str| format!("job: {{config: {{{line}}}}}");
    let cases = [
        ("secrets: [x]", "job: {stages: {a: {env: {A: {secret: x, key: k}}}}}".to_owned()),
        ("secrets: [x]", option("kubernetes.secrets.x: /x")),
        ("secrets: [x]", option("kubernetes.env.secretKeyRef: 'env:A,secret:x,key:k'")),
        ("secrets: [x]", option("kubernetes.container.image.pull-secrets: x")),
        ("secrets: [x]", ours("envFrom: [{secretRef: {name: x}}]")),
        ("secrets: [x]", pod("volumes: [{name: v, projected: {sources: [{secret: {name: x}}]}}]")),
        (
            "secrets: [x]",
            pod(
                "initContainers: [{name: i, image: ok, env: [{name: A, valueFrom: {secretKeyRef: {name: x, key: k}}}]}]",
            ),
        ),
        ("configMaps: [x]", "files: [{path: a, configMap: {name: x}}]".to_owned()),
        ("configMaps: [x]", pod("volumes: [{name: v, configMap: {name: x}}]")),
        ("urls: ['https://files.test']", "files: [{path: a, url: 'https://files.test/a'}]".to_owned()),
        (
            "urls: ['http://s3.test']",
            option("containerized.taskmanager.env.AWS_ENDPOINT_URL: 'http://s3.test'"),
        ),
        ("serviceAccounts: [x]", option("kubernetes.taskmanager.service-account: x")),
        ("jobManagerAccounts: [x]", option("kubernetes.jobmanager.service-account: x")),
        ("serviceAccounts: [x]", pod("serviceAccountName: x")),
        ("volumeClaims: [x]", option("kubernetes.volume-claims: 'x:/data'")),
        ("labels: [x]", option("kubernetes.jobmanager.labels.x: y")),
        ("annotations: [x]", "podTemplate: {metadata: {annotations: {x: y}}}".to_owned()),
        ("labels: [x]", option("kubernetes.labels.x: y")),
        ("annotations: [x]", option("kubernetes.annotations.x: y")),
        ("priorityClasses: [x]", option("kubernetes.priority-class-name: x")),
        ("schedulers: [x]", pod("schedulerName: x")),
        ("podFields: [spec.serviceAccount]", pod("serviceAccount: x")),
        ("podFields: [spec.automountServiceAccountToken]", pod("automountServiceAccountToken: true")),
        ("podFields: [spec.host*]", pod("hostNetwork: true")),
        ("podFields: [spec.nodeName]", pod("nodeName: x")),
        ("podFields: [spec.volumes.hostPath]", pod("volumes: [{name: v, hostPath: {path: /}}]")),
        ("podFields: [spec.securityContext.runAsUser]", pod("securityContext: {runAsUser: 0}")),
        (
            "podFields: [spec.containers.securityContext.privileged]",
            ours("securityContext: {privileged: true}"),
        ),
        ("podFields: ['*.capabilities.drop']", ours("securityContext: {capabilities: {drop: []}}")),
        ("podFields: ['*.hostPort']", ours("ports: [{containerPort: 1, hostPort: 1}]")),
        ("podFields: [metadata.finalizers]", "podTemplate: {metadata: {finalizers: [x]}}".to_owned()),
    ];
    for (grant, fields) in cases {
        let key = grant.split(':').next().unwrap();
        assert!(refusal(&fields, "").is_some_and(|reason| reason.ends_with(&format!("`{key}`"))), "{fields}");
        assert_eq!(refusal(&fields, grant), None, "{fields}");
    }
}

#[test]
fn no_variable_leads_the_job_manager_to_another_host() {
    let refusal =
        |line: &str| refusal(&format!("job: {{config: {{containerized.taskmanager.env.{line}}}}}"), "");
    assert_eq!(refusal("AWS_REGION: eu-west-1"), None);
    assert!(refusal("AWS_REGION: other.test/").unwrap().contains("must be a plain name"));
    assert!(refusal("AZURE_STORAGE_ACCOUNT: other.test/").unwrap().contains("must be a plain name"));
    assert!(
        refusal("AZURE_STORAGE_CONNECTION_STRING: EndpointSuffix=other.test").unwrap().contains("any server")
    );
    let from_secret =
        "job: {config: {kubernetes.env.secretKeyRef: 'env:AZURE_STORAGE_ENDPOINT,secret:x,key:k'}}";
    assert!(self::refusal(from_secret, "secrets: [x]").unwrap().contains("any server"));
    assert_eq!(self::refusal(from_secret, "{secrets: [x], urls: ['*']}"), None);
}

#[test]
fn a_flink_job_needs_the_same_grants_under_flink_s_older_names() {
    let admit_with = |config: Value, grants: &str| {
        let spec = json!({"job": {"config": config, "flink": {"jar": "job.jar"}}});
        admit(&serde_json::from_value(spec).unwrap(), "j", &allowance(grants), ENGINES)
            .map(|admitted| admitted.job)
    };
    let account = json!({"kubernetes.service-account": "x", "pipeline.name": "n"});
    assert!(admit_with(account.clone(), "{}").is_err());
    assert!(admit_with(account, "serviceAccounts: [x]").unwrap().is_untrusted);
    for key in ["yarn.ship-directories", "kubernetes.pod-template-file", "containerized.master.env.A"] {
        assert!(admit_with(json!({key: "/etc"}), "{}").is_err(), "{key}");
    }
}

#[test]
fn a_label_leads_into_no_queue_that_is_not_granted() {
    let labelled = |queue: &str| format!("podTemplate: {{metadata: {{labels: {{{QUEUE_LABEL}: {queue}}}}}}}");
    let grants = "{queues: [small], labels: ['*']}";
    assert_eq!(refusal(&labelled("small"), grants), None);
    assert!(refusal(&labelled("big"), grants).unwrap().contains("the queue `big`"));
}

#[test]
fn what_is_open_by_default_can_be_narrowed() {
    for fields in [
        "job: {stages: {a: {image: x}}}",
        "job: {config: {kubernetes.container.image.ref: x}}",
        "podTemplate: {spec: {containers: [{name: side, image: x}]}}",
        "podTemplate: {spec: {tolerations: [{operator: Exists}]}}",
    ] {
        assert_eq!(refusal(fields, ""), None, "{fields}");
        assert!(refusal(fields, "{images: [ours/*], tolerations: [batch]}").is_some(), "{fields}");
    }
}

#[test]
fn no_grant_of_names_lets_an_author_run_code_in_the_job_manager() {
    let all = "{volumeClaims: ['*'], configMaps: ['*'], secrets: ['*'], podFields: ['*']}";
    for (fields, cause) in [
        ("job: {config: {kubernetes.launcher.image.ref: x}}", "cannot set"),
        ("job: {config: {containerized.master.env.PATH: /data}}", "cannot set"),
        ("job: {config: {kubernetes.pod-template-file.default: /x}}", "cannot set"),
        ("job: {config: {kubernetes.volume-claims: 'x:/usr/local/bin'}}", "`mountPaths`"),
        ("job: {config: {kubernetes.volume-claims: 'x:/data/../usr'}}", "`mountPaths`"),
        ("jobManagerPodTemplate: {spec: {containers: [{name: side, image: x}]}}", "could change"),
        ("jobManagerPodTemplate: {spec: {containers: [{name: launcher, args: [x]}]}}", "could change"),
    ] {
        assert!(refusal(fields, all).is_some_and(|reason| reason.contains(cause)), "{fields}");
    }
    let tasks = "podTemplate: {spec: {nodeSelector: {a: b}, volumes: [{name: v, configMap: {name: x}}], containers: [\
        {name: side, image: x}, {name: launcher, env: [{name: A}], volumeMounts: [{name: v, mountPath: /usr}]}]}}";
    let job_manager = admit(&spec(tasks), "j", &allowance(all), ENGINES).ok().unwrap().templates.job_manager;
    let inherited = json!({"nodeSelector": {"a": "b"}, "volumes": [], "containers": [{"name": "launcher", "volumeMounts": []}]});
    assert_eq!(json!(job_manager.spec), inherited);
}

#[test]
fn paths_stay_in_the_job_s_folder_or_on_a_volume() {
    let confined = |fields: &str| {
        let mut job = read_job(&spec(fields), "j", &[]).unwrap();
        job.config.define("kubernetes.volume-claims=x:/data").unwrap();
        let config = job.config.clone();
        confine_paths(&mut job, Path::new("/folder"), &config).map(|()| job)
    };
    for path in ["/etc/passwd", "../x", "a/../../x", ".*/x", ".?/x", "/data/../etc"] {
        assert!(confined(&format!("job: {{stages: {{a: {{read: '{path}'}}}}}}")).is_err(), "{path}");
    }
    assert!(
        confined("job: {files: /data/x}").is_err() && confined("job: {stages: {a: {write: out}}}").is_err()
    );
    let job = confined(
        "{params: {in: x}, job: {params: {in: null}, stages: {a: {read: ['${in}', /data/y], write: /data/z}}}}",
    );
    assert_eq!(job.unwrap().reads[0].1.base, Path::new("/folder"));
}

#[test]
fn stages_get_their_ids_in_the_order_in_which_they_run() {
    let job =
        read_job(&spec("job: {stages: {a: {from: {m: hash}}, m: {from: {z: hash}}, z: {run: x}}}"), "j", &[])
            .unwrap();
    assert_eq!(job.plan.stages.iter().map(|stage| stage.name.as_str()).collect::<Vec<_>>(), ["z", "m", "a"]);
}

#[test]
fn a_mistake_names_its_field() {
    for (fields, start) in [
        ("job: {stages: {a: {after: b}}}", "spec.job.stages.a.after: unknown stage `b`"),
        (
            "job: {config: {taskmanager.cont: 2}}",
            "spec.job.config.taskmanager.cont: unknown option `taskmanager.cont`; did you",
        ),
        ("params: {x: y}", "spec.params: the job has no parameter `x`; declare it under `job.params`"),
        (
            "job: {params: {x: null}}",
            "spec.job.params.x: the parameter `x` is required; give it a value under",
        ),
        ("podTemplate: {spec: {toleration: []}}", "spec.podTemplate.spec.toleration: a pod has no field"),
        ("files: [{path: ../a, content: x}]", "spec.files[0]: `../a` is not within"),
    ] {
        let reason = refusal(fields, "").unwrap();
        assert!(reason.starts_with(start), "{reason}");
    }
}

#[test]
fn no_pattern_covers_a_job_s_own_credentials() {
    for option in
        ["kubernetes.taskmanager.service-account: j-jobmanager", "kubernetes.secrets.j-x-jobmanager: /x"]
    {
        let reason =
            refusal(&format!("job: {{config: {{{option}}}}}"), "{serviceAccounts: ['*'], secrets: [j-*]}");
        assert!(reason.unwrap().contains("a job's own credentials"), "{option}");
    }
}

#[test]
fn an_author_cannot_name_the_installer_s_sidecars_or_volumes() {
    let pod = |fields: &str| {
        templates::read(&spec(&format!("podTemplate: {{spec: {{{fields}}}}}"))).unwrap().task_manager
    };
    let installers = pod("containers: [{name: launcher}, {name: vault, image: x}], volumes: [{name: keys}]");
    let is_apart = |fields| templates::check_apart(&installers, &pod(fields)).is_ok();
    assert!(is_apart("containers: [{name: launcher}, {name: mine, image: x}], volumes: [{name: own}]"));
    assert!(!is_apart("containers: [{name: vault, image: x, command: [x]}]"));
    assert!(!is_apart("volumes: [{name: keys, emptyDir: {}}]"));
    assert!(!is_apart(
        "initContainers: [{name: mine, image: x, volumeMounts: [{name: keys, mountPath: /x}]}]"
    ));
}

#[test]
fn a_limit_holds_however_the_amount_is_asked_for() {
    let limits = "{limits: {taskManagers: 8, pod: {cpu: 4, memory: 4Gi}}, namespaces: {team: {limits: {pod: {cpu: 2}}}}}";
    let sidecar =
        "podTemplate: {spec: {containers: [{name: side, image: x, resources: {limits: {memory: 3.5Gi}}}]}}";
    for (fields, cause) in [
        ("job: {stages: {a: {resources: {cpu: 3}}}}", "3 of `cpu`, and the operator allows 2"),
        ("job: {config: {taskmanager.numberOfTaskSlots: 5}}", "2.5 of `cpu`"),
        ("job: {config: {kubernetes.jobmanager.cpu.limit-factor: 30}}", "3 of `cpu`"),
        ("job: {stages: {a: {resources: {memory: 1Gi, max-memory: 8Gi}}}}", "8 GiB of `memory`"),
        (sidecar, "4.5 GiB of `memory`"),
        ("job: {config: {taskmanager.count: 9}}", "allows a job 8 TaskManagers"),
    ] {
        assert!(refusal(fields, limits).is_some_and(|reason| reason.contains(cause)), "{fields}");
    }
    let wide = admit(&spec("job: {config: {parallelism.default: 100}}"), "j", &allowance(limits), ENGINES);
    assert_eq!(wide.unwrap().job.config.find(&options::TASK_MANAGERS).map(|count| count.0), Some(8));
}
