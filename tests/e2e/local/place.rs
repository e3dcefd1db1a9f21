//! What the suite needs to know about the `local` target.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use launcher_rpc::Credentials;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::eventually;

pub struct Place {
    home: PathBuf,
}

impl Place {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned() }
    }

    pub fn config(&self) -> String {
        "taskmanager.count: 2\n".to_owned()
    }

    pub fn folder(&self, id: &str) -> PathBuf {
        self.home.join("state/jobs").join(id)
    }

    /// The live processes in that role whose arguments name the job's folder, which only this test knows.
    pub fn processes(&self, id: &str, role: &str) -> Vec<Pid> {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "pid=,args="]).output().unwrap().stdout;
        let (folder, role) = (self.folder(id).display().to_string(), format!(" internal {role}"));
        let listing = String::from_utf8_lossy(&listing);
        let ours = listing.lines().filter(|line| line.contains(&folder) && line.contains(&role));
        ours.filter_map(|line| Pid::from_raw(line.split_whitespace().next()?.parse().ok()?)).collect()
    }

    fn task_manager(&self, id: &str, name: &str) -> (Pid, String) {
        let note =
            fs::read_to_string(self.folder(id).join("runtime/taskmanagers").join(name).join("process"))
                .unwrap();
        let note: serde_json::Value = serde_json::from_str(&note).unwrap();
        (
            Pid::from_raw(note["pid"].as_i64().unwrap() as i32).unwrap(),
            note["address"].as_str().unwrap().to_owned(),
        )
    }

    pub fn signal_task_manager(&self, id: &str, name: &str, signal: Signal) {
        kill_process(self.task_manager(id, name).0, signal).unwrap();
    }

    pub fn kill_task_manager(&self, id: &str, name: &str) {
        self.signal_task_manager(id, name, Signal::KILL);
    }

    pub fn kill_job_manager(&self, id: &str) {
        kill_process(self.processes(id, "local-jobmanager")[0], Signal::KILL).unwrap();
    }

    pub fn await_released(&self, id: &str) {
        eventually("the job's processes to end", || self.processes(id, "").is_empty().then_some(()));
        assert!(!self.folder(id).join("runtime").exists());
    }

    pub fn add_secret(&self, name: &str, key: &str, value: &str) {
        let folder = self.home.join(".config/launcher/secrets").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(key), value).unwrap();
    }

    pub fn record(&self, id: &str) -> String {
        fs::read_to_string(self.folder(id).join("record.json")).unwrap()
    }

    /// All but the printed result.
    pub fn all_stored(&self, id: &str) -> String {
        self.await_released(id);
        let files = fs::read_dir(self.folder(id)).unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|file| file.extension() != Some("zst".as_ref()))
            .map(|file| fs::read_to_string(file).unwrap())
            .collect()
    }

    pub fn credentials(&self, id: &str) -> Credentials {
        Credentials::read(&self.folder(id).join("runtime")).unwrap()
    }

    pub fn task_manager_address(&self, id: &str, name: &str) -> String {
        self.task_manager(id, name).1
    }

    pub fn job_manager_address(&self, id: &str) -> String {
        format!(
            "127.0.0.1:{}",
            serde_json::from_str::<serde_json::Value>(&self.record(id)).unwrap()["jobManagerPort"]
        )
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        for role in ["supervisor", "local-jobmanager", "taskmanager"] {
            self.processes("", role).into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
        }
    }
}
