//! What the suite needs to know about YARN. Each test has a folder on HDFS and an application tag of its own.

use std::path::Path;

use launcher_rpc::Credentials;
use serde_json::Value;

use crate::lab;
use crate::support::eventually;

pub const ENDLESS: &str = "stages: {a: {run: 'echo begun on $LAUNCHER_TASK_MANAGER >&2; sleep 600'}}";

pub struct Place {
    pub folder: String,
    pub tag: String,
}

impl Place {
    pub fn new(_home: &Path) -> Self {
        let tag = format!("test-{:08x}", fastrand::u32(..));
        Self { folder: format!("/{tag}"), tag }
    }

    pub fn config(&self) -> String {
        let options = [
            ("execution.target", "yarn-per-job"),
            ("env.hadoop.conf.dir", &lab::configuration_folder().display().to_string()),
            ("yarn.staging-directory", &self.folder),
            ("yarn.launcher.binary", "hdfs:///launcher"),
            ("yarn.tags", &self.tag),
            ("taskmanager.count", "2"),
        ];
        options.iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
    }

    pub fn home(&self) -> String {
        format!("{}/{}/.launcher", self.folder, lab::USER)
    }

    pub fn job_ids(&self) -> Vec<String> {
        lab::names_in(&format!("{}/jobs", self.home()))
    }

    pub fn run_folder(&self, id: &str) -> String {
        let folder = format!("{}/jobs/{id}", self.home());
        format!("{folder}/{}", lab::names_in(&folder).iter().find(|name| !name.starts_with("head.")).unwrap())
    }

    pub fn record(&self, id: &str) -> String {
        let folder = self.run_folder(id);
        eventually("the record to hold still", || {
            let file = lab::names_in(&folder).into_iter().find(|name| name.starts_with("record."))?;
            lab::read(&format!("{folder}/{file}")).filter(|json| !json.is_empty())
        })
    }

    pub fn application_id(&self, id: &str) -> String {
        let record: Value = serde_json::from_str(&self.record(id)).unwrap();
        record["status"]["applicationId"].as_str().unwrap().to_owned()
    }

    /// YARN's view of a job.
    pub fn application(&self, id: &str) -> Value {
        lab::application(&self.application_id(id))
    }

    pub fn applications(&self) -> Vec<Value> {
        let reply = lab::rest("GET", &format!("apps?applicationTags={}", self.tag), "");
        let listing = serde_json::from_slice::<Value>(&reply.bytes).unwrap_or_default();
        listing["apps"]["app"].as_array().cloned().unwrap_or_default()
    }

    /// A TaskManager's container and port.
    pub fn announcement(&self, id: &str, name: &str) -> (String, String) {
        let files = lab::names_in(&format!("{}/runtime/taskmanagers", self.run_folder(id)));
        let rest = files.iter().find_map(|file| file.strip_prefix(&format!("{name}."))).unwrap();
        let [_pool, container, port] = rest.split('.').collect::<Vec<_>>()[..] else { panic!("{rest}") };
        (container.to_owned(), port.to_owned())
    }

    fn kill_container(container: &str) {
        if lab::is_hadoop_2() {
            lab::control(&format!("kill {container}"));
        } else {
            lab::rest("POST", &format!("containers/{container}/signal/FORCEFUL_SHUTDOWN"), "").exits(0);
        }
    }

    pub fn kill_task_manager(&self, id: &str, name: &str) {
        Self::kill_container(&self.announcement(id, name).0);
    }

    pub fn job_manager_container(&self, id: &str) -> String {
        let logs = self.application(id)["amContainerLogs"].take();
        logs.as_str().unwrap().split('/').find(|part| part.starts_with("container_")).unwrap().to_owned()
    }

    pub fn kill_job_manager(&self, id: &str) {
        Self::kill_container(&self.job_manager_container(id));
    }

    pub fn await_released(&self, id: &str) {
        let application = self.application_id(id);
        eventually("the application to end", || {
            (lab::application(&application)["finishedTime"] != 0).then_some(())
        });
        eventually("the staged files to go", || {
            (!lab::names_in(&self.run_folder(id)).contains(&"runtime".into())).then_some(())
        });
        eventually("the containers to go", || {
            (lab::application(&application)["runningContainers"].as_i64() <= Some(0)).then_some(())
        });
    }

    pub fn add_secret(&self, name: &str, key: &str, value: &str) {
        lab::write(&format!("{}/secrets/{name}/{key}", self.home()), value);
    }

    /// All but the printed result.
    pub fn all_stored(&self, id: &str) -> String {
        self.await_released(id);
        let folder = self.run_folder(id);
        let files = lab::names_in(&folder)
            .into_iter()
            .filter(|name| !name.starts_with("printed-"))
            .map(|name| lab::read(&format!("{folder}/{name}")).unwrap());
        files.chain([self.application(id).to_string(), self.container_logs(id)]).collect()
    }

    /// With the launch scripts.
    pub fn container_logs(&self, id: &str) -> String {
        let (logs, application) = (lab::configuration_folder().join("../log"), self.application_id(id));
        let containers = ["nm1", "nm2"]
            .into_iter()
            .flat_map(|node| logs.join(format!("containers-{node}/{application}")).read_dir());
        let files = containers
            .flatten()
            .flatten()
            .flat_map(|container| container.path().read_dir().unwrap())
            .flatten();
        files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect()
    }

    pub fn credentials(&self, id: &str) -> Credentials {
        let shipment: Value =
            serde_json::from_str(&lab::read(&format!("{}/runtime/job.json", self.run_folder(id))).unwrap())
                .unwrap();
        Credentials::from_files(|name| shipment["credentials"][name].as_str().map(Vec::from).ok_or(()))
            .unwrap()
    }

    pub fn task_manager_address(&self, id: &str, name: &str) -> String {
        format!("127.0.0.1:{}", self.announcement(id, name).1)
    }

    pub fn job_manager_address(&self, id: &str) -> String {
        format!("127.0.0.1:{}", serde_json::from_str::<Value>(&self.record(id)).unwrap()["jobManagerPort"])
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        for application in self.applications() {
            let id = application["id"].as_str().unwrap_or_default();
            if std::thread::panicking() {
                eprintln!("{id} is {}: {}", application["state"], application["diagnostics"]);
            }
            if application["finishedTime"] == 0 {
                lab::rest("PUT", &format!("apps/{id}/state"), r#"{"state": "KILLED"}"#);
            }
        }
    }
}
