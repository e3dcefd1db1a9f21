//! What the suite needs to know about Kubernetes. Each test has a namespace of its own.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use k8s_openapi::api::core::v1::Secret;
use launcher_rpc::Credentials;
use serde_json::{Value, json};

use crate::helm::REPOSITORY;
use crate::lab::{node_of, try_lab};
use crate::support::{Ended, Running, eventually, unused_address};

pub const SMALL_PODS: [(&str, &str); 5] = [
    ("kubernetes.jobmanager.cpu.amount", "0.01"),
    ("kubernetes.taskmanager.cpu.amount", "0.01"),
    ("jobmanager.memory.process.size", "128m"),
    ("taskmanager.memory.process.size", "256m"),
    ("taskmanager.count", "2"),
];

/// Every kind that a job creates.
pub const KINDS: &str = "jobs,pods,configmaps,secrets,serviceaccounts,roles,rolebindings";

/// A script that holds its task until the test lets it go.
pub const GATE: &str = "echo begun >&2; until [ -e /tmp/open ]; do sleep 0.2; done";

pub fn given(name: &str) -> String {
    std::env::var(format!("LAUNCHER_TEST_{name}"))
        .unwrap_or_else(|_| panic!("LAUNCHER_TEST_{name} is not set; use tests/run-kubernetes"))
}

pub struct Place {
    pub namespace: String,
    /// Kept until the test ends.
    pub volume: Option<tempfile::TempDir>,
    home: PathBuf,
    forwarders: RefCell<Vec<Running>>,
}

impl Place {
    pub fn new(home: &Path) -> Self {
        let namespace = format!("launcher-test-{:08x}", fastrand::u32(..));
        let place = Self { namespace, volume: None, home: home.to_owned(), forwarders: RefCell::default() };
        place.kubectl(&format!("create namespace {}", place.namespace));
        eventually("the default account", || {
            (place.try_kubectl("get serviceaccount default").code == Some(0)).then_some(())
        });
        place
    }

    pub fn config(&self) -> String {
        let options = [
            ("execution.target", "k8s-per-job".to_owned()),
            ("kubernetes.config.file", given("KUBECONFIG")),
            ("kubernetes.namespace", self.namespace.clone()),
            ("kubernetes.launcher.image.ref", given("IMAGE")),
        ];
        let sizes = SMALL_PODS.map(|(key, value)| (key, value.to_owned()));
        options.into_iter().chain(sizes).map(|(key, value)| format!("{key}: {value}\n")).collect()
    }

    /// At which pods reach this machine.
    pub fn own_address(&self) -> String {
        given("HOST")
    }

    /// A task's command that succeeds if something listens at the address.
    pub fn connect_command(&self, address: SocketAddr) -> String {
        format!("nc {} {} </dev/null", address.ip(), address.port())
    }

    /// As a Prometheus beside the job would: from another pod, and by the annotations.
    pub fn scrape(&self, id: &str, address: &str) -> String {
        let pod = self.running_job_manager(id);
        let (host, port) = (&pod["status"]["podIP"], &pod["metadata"]["annotations"]["prometheus.io/port"]);
        assert_eq!(address, format!("{}:{}", host.as_str().unwrap(), port.as_str().unwrap()));
        self.await_running(&format!("{id}-tm-1-1"));
        self.kubectl(&format!("exec {id}-tm-1-1 -c launcher -- wget -qO- http://{address}/metrics"))
    }

    /// Options that give tasks these variables.
    pub fn secret_variables(&self, variables: &[(&str, &str)]) -> String {
        let entry = |(number, (name, value)): (usize, &(&str, &str))| {
            self.add_secret(&format!("variable-{number}"), "value", value);
            format!("env:{name},secret:variable-{number},key:value;")
        };
        format!(
            "kubernetes.env.secretKeyRef: '{}'\n",
            variables.iter().enumerate().map(entry).collect::<String>()
        )
    }

    /// Options that give tasks Python and a C library.
    pub fn with_debian(&self) -> String {
        format!("kubernetes.container.image.ref: {}\n", given("TASK_IMAGE"))
    }

    /// The kubeconfig of another user of the cluster, who has only the rights that the test binds.
    pub fn kubeconfig_as(&self, name: &str) -> PathBuf {
        let mut kubeconfig = self.try_kubectl("config view --raw --minify --flatten -o json").json();
        kubeconfig["users"][0]["user"]["as"] = name.into();
        kubeconfig["contexts"][0]["context"]["namespace"] = self.namespace.clone().into();
        let file = self.home.join(name);
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        file
    }

    /// Gives this user the submitter's Role.
    pub fn add_submitter(&self, name: &str) {
        self.kubectl(&format!("apply -f {REPOSITORY}/manifests/submitter-role.yaml"));
        self.kubectl(&format!("create rolebinding {name} --role=launcher-submitter --user={name}"));
    }

    /// A quota holds only once it has counted what there is.
    pub fn add_quota(&self, name: &str, hard: &str) {
        self.kubectl(&format!("create quota {name} --hard={hard}"));
        self.kubectl(&format!("wait quota/{name} --for=jsonpath={{.status.used}} --timeout=60s"));
    }

    pub fn config_as(&self, name: &str) -> String {
        let file = self.kubeconfig_as(name);
        self.config().replace(&given("KUBECONFIG"), file.to_str().unwrap())
    }

    pub fn kubectl_command(&self, line: &str) -> Command {
        let mut command = Command::new("kubectl");
        command
            .args(["--kubeconfig", &given("KUBECONFIG"), "--namespace", &self.namespace])
            .args(line.split_whitespace());
        command.current_dir(self.home.join("work"));
        command
    }

    pub fn try_kubectl(&self, line: &str) -> Ended {
        Running::new(self.kubectl_command(line)).wait()
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line).exits(0).stdout()
    }

    pub fn pods(&self, id: &str, component: &str) -> Vec<Value> {
        let selector = format!("launcher.dev/job-id={id},app.kubernetes.io/component={component}");
        let pods = self.try_kubectl(&format!("get pods -o json -l {selector}")).exits(0).json();
        pods["items"].as_array().unwrap().clone()
    }

    fn job_manager_name(&self, id: &str) -> String {
        self.pods(id, "jobmanager")[0]["metadata"]["name"].as_str().unwrap().to_owned()
    }

    /// A job is under way seconds before the kubelet reports its pods. Until then they have no IP, log or tunnel.
    fn await_running(&self, name: &str) -> Value {
        eventually("the kubelet to report a pod", || {
            let pod = self.try_kubectl(&format!("get pod {name} -o json")).exits(0).json();
            (pod["status"]["phase"] == "Running" && pod["status"]["podIP"].is_string()).then_some(pod)
        })
    }

    pub fn running_job_manager(&self, id: &str) -> Value {
        self.await_running(&self.job_manager_name(id))
    }

    pub fn job_manager_log(&self, id: &str) -> String {
        let name = self.job_manager_name(id);
        self.await_running(&name);
        self.kubectl(&format!("logs {name}"))
    }

    pub fn objects(&self) -> Vec<String> {
        let names = self.kubectl(&format!("get {KINDS} -o name"));
        names
            .lines()
            .filter(|name| !["configmap/kube-root-ca.crt", "serviceaccount/default"].contains(name))
            .map(str::to_owned)
            .collect()
    }

    pub fn create(&self, object: &Value) {
        std::fs::write(self.home.join("work/object.json"), object.to_string()).unwrap();
        self.kubectl("create -f object.json");
    }

    pub fn enforce_restricted(&self) {
        self.kubectl(&format!(
            "label namespace {} pod-security.kubernetes.io/enforce=restricted",
            self.namespace
        ));
    }

    /// Lets every running task of the job past [`GATE`].
    pub fn open_gates(&self, id: &str) {
        for pod in self.pods(id, "taskmanager") {
            self.kubectl(&format!(
                "exec {} -c launcher -- touch /tmp/open",
                pod["metadata"]["name"].as_str().unwrap()
            ));
        }
    }

    pub fn await_empty(&self) {
        eventually("the namespace to be as it began", || self.objects().is_empty().then_some(()));
    }

    /// Even a forced deletion begins with a SIGTERM, which may leave time for a hand-off. Only a lab can do without.
    pub fn kill_task_manager(&self, _id: &str, name: &str) {
        if std::env::var_os("LAUNCHER_TEST_LAB").is_some() {
            let find = format!("get pod {name} -o json");
            eventually("the container's id", || {
                let pod = self.try_kubectl(&find).exits(0).json();
                let container = pod["status"]["containerStatuses"][0]["containerID"].as_str()?;
                Some(try_lab(&format!("kill {} {container}", node_of(&pod))).exits(0))
            });
        }
        self.kubectl(&format!("delete pod {name} --force --grace-period=0 --ignore-not-found"));
    }

    pub fn kill_job_manager(&self, id: &str) {
        self.kubectl(&format!(
            "delete pod --wait=false -l launcher.dev/job-id={id},app.kubernetes.io/component=jobmanager"
        ));
    }

    pub fn await_released(&self, id: &str) {
        eventually("the job's pods to go", || {
            self.kubectl(&format!("get pods -o name -l launcher.dev/job-id={id}")).is_empty().then_some(())
        });
    }

    pub fn add_secret(&self, name: &str, key: &str, value: &str) {
        let metadata = json!({"name": name});
        self.create(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: value}}),
        );
    }

    pub fn record(&self, id: &str) -> String {
        self.kubectl(&format!(r"get configmap {id}-record -o jsonpath={{.data.record\.json}}"))
    }

    pub fn all_stored(&self, _id: &str) -> String {
        self.kubectl("get jobs,pods,configmaps,events -o yaml")
    }

    pub fn credentials(&self, id: &str) -> Credentials {
        let run =
            serde_json::from_str::<Value>(&self.record(id)).unwrap()["run"].as_str().unwrap().to_owned();
        let secret: Secret =
            serde_json::from_str(&self.kubectl(&format!("get secret {id}-{run}-jobmanager -o json")))
                .unwrap();
        let mut files = secret.data.unwrap();
        Credentials::from_files(|name| files.remove(name).map(|file| file.0).ok_or(())).unwrap()
    }

    /// A new tunnel each time, since kubectl ends one that has carried a reset connection.
    fn forward(&self, pod: &str, port: &str) -> String {
        self.await_running(pod);
        let address = unused_address("127.0.0.1");
        let mut forwarder =
            Running::new(self.kubectl_command(&format!("port-forward {pod} {}:{port}", address.port())));
        forwarder.await_line("Forwarding from");
        self.forwarders.borrow_mut().push(forwarder);
        address.to_string()
    }

    pub fn task_manager_address(&self, _id: &str, name: &str) -> String {
        self.forward(name, "6122")
    }

    pub fn job_manager_address(&self, id: &str) -> String {
        let port = serde_json::from_str::<Value>(&self.record(id)).unwrap()["jobManagerPort"].to_string();
        self.forward(&self.job_manager_name(id), &port)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for line in [
                "get pods,jobs -o wide",
                "logs --prefix --tail=40 -l app.kubernetes.io/component=jobmanager",
                "logs --prefix --tail=40 -l app.kubernetes.io/name=launcher-operator",
            ] {
                eprintln!("{}", self.try_kubectl(line).stdout());
            }
        }
        self.try_kubectl(&format!("delete namespace {} --wait=false", self.namespace));
    }
}
