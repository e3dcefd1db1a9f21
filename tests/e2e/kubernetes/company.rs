//! A namespace with all that a platform team puts in a job's way, at once.

use serde_json::{Value, json};

use crate::helm::REPOSITORY;
use crate::logins::Proxy;
use crate::place::given;
use crate::support::{Running, User};

const FIRST_USER: i64 = 1_000_850_000;

fn add_limit_range(user: &User, limits: Value) {
    let spec = json!({"limits": [limits]});
    user.place.create(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "sizes"}, "spec": spec}),
    );
}

#[test]
fn a_size_that_the_namespace_forbids_is_refused_before_anything_is_created() {
    let user = User::with_job("stages: {a: {run: echo a, resources: {memory: 4g}}}");
    user.place.add_quota("small", "requests.memory=3Gi");
    user.launcher("run job.yaml").exits(3).says("larger than the whole quota");
    add_limit_range(&user, json!({"type": "Container", "max": {"memory": "1Gi"}}));
    user.launcher("run job.yaml").exits(3).says("maximum memory usage");
    assert_eq!(user.place.objects(), [""; 0]);

    let _admin = User::with_operator(json!({"namespaces": [user.place.namespace]}));
    user.apply_job("j", "{job: {stages: {a: {run: echo a, resources: {memory: 4g}}}}}");
    assert_eq!(user.await_condition("ljob/j", "Ended")["state"], "REFUSED");
}

/// Only a lab is sure to have mutating policies.
mod lab {
    use super::*;

    /// Lets each new pod past its gate, as a queue with room would.
    fn start_gatekeeper(user: &User) -> Running {
        let kubectl = format!("kubectl --kubeconfig {} -n {}", given("KUBECONFIG"), user.place.namespace);
        let open = r#"--type=merge -p '{"spec": {"schedulingGates": null}}'"#;
        let gated = "-o 'jsonpath={.items[?(@.spec.schedulingGates)].metadata.name}'";
        let mut command = user.command_of("bash");
        command.arg("-c").arg(format!(
            "while sleep 1; do for pod in $({kubectl} get pods {gated}); do {kubectl} patch pod $pod {open}; done; done"
        ));
        Running::new(command)
    }

    #[test]
    fn the_manual_s_examples_finish_unchanged_from_the_command_line_and_from_a_resource() {
        let mut team = User::new();
        let namespace = team.place.namespace.clone();
        let proxy = Proxy::start(&team);
        team.variables.push(("KUBECONFIG", team.place.kubeconfig_as("ada").into()));
        let gatekeeper = start_gatekeeper(&team);
        team.variables
            .extend([("HTTPS_PROXY", proxy.url.as_str().into()), ("NO_PROXY", "other.test".into())]);
        team.place.add_submitter("ada");
        team.write("../conf/config.yaml", format!("kubernetes.launcher.image.ref: {}", given("IMAGE")));

        let gate = r#"op: "add", path: "/spec/schedulingGates", value: [{"name": "corp.test/queue"}]"#;
        let _gates = team.mutate_pods(gate, "/spec/schedulingGates/0/name", "corp.test/queue".into());
        let in_range = format!(
            "has(object.spec.securityContext.runAsUser) && object.spec.securityContext.runAsUser >= {FIRST_USER}"
        );
        let _users = team.validate_pods(&in_range, "the user is out of range");
        team.place.kubectl(&format!(
            "annotate namespace {namespace} openshift.io/sa.scc.uid-range={FIRST_USER}/10000"
        ));
        team.place.enforce_restricted();
        let sizes =
            json!({"type": "Container", "default": {"cpu": "200m"}, "max": {"cpu": "2", "memory": "768Mi"}});
        add_limit_range(&team, sizes);
        team.place.add_quota("team", "pods=8,requests.cpu=3,limits.cpu=6,limits.memory=6Gi");

        team.launcher("init").exits(0);
        team.launcher("doctor -t k8s").exits(0);
        for job in ["wordcount.yaml".to_owned(), format!("{REPOSITORY}/examples/stages.yaml")] {
            let expected = team.launcher(&format!("run {job}")).exits(0).stdout();
            team.launcher(&format!("run -t k8s {job}")).exits(0).prints(&expected);
        }
        assert!(proxy.tunnels() > 0);

        let _admin = User::with_operator(json!({"namespaces": [namespace], "config": null}));
        team.place.kubectl(&format!("apply -f {REPOSITORY}/manifests/examples/wordcount.yaml"));
        assert_eq!(team.await_condition("ljob/wordcount", "Ended")["output"], "and 2\nthe 4\ntide 2\n");
        drop(gatekeeper);
    }
}
