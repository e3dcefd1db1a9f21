//! A real S3 server with one bucket, `s3://data`, and a client that shares no code with the launcher.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::gate::Gate;
use crate::support::{Ended, Running, User, sorted, unused_address};

pub const KEY_ID: &str = "launcher-test";

pub struct Server {
    /// Jobs reach the server through it.
    pub gate: Gate,
    pub secret: String,
    address: SocketAddr,
    region: String,
    _process: Option<Running>,
    folder: TempDir,
}

pub fn tools() -> PathBuf {
    let given = std::env::var_os("LAUNCHER_TEST_STORE_TOOLS");
    given.expect("LAUNCHER_TEST_STORE_TOOLS is not set; use tests/run-stores").into()
}

impl Server {
    pub fn start(user: &User) -> Self {
        let server = Self::start_unannounced(user);
        server.announce(user);
        server
    }

    /// Gives the user's jobs its address and its key.
    pub fn announce(&self, user: &User) {
        user.configure(&format!("containerized.taskmanager.env.AWS_ENDPOINT_URL: {}\n", self.endpoint()));
        user.configure(
            &user
                .place
                .secret_variables(&[("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", &self.secret)]),
        );
    }

    pub fn start_unannounced(user: &User) -> Self {
        Self::start_with(user, &[])
    }

    pub fn start_with(user: &User, variables: &[(&str, &str)]) -> Self {
        let (folder, secret) = (tempfile::tempdir().unwrap(), format!("{:032x}", fastrand::u128(..)));
        let address = unused_address("127.0.0.1");
        let mut minio = Command::new(tools().join("bin/minio"));
        minio.args(["server", "--quiet", "--address", &address.to_string()]).arg(folder.path().join("disk"));
        minio
            .env_clear()
            .env("HOME", folder.path())
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        minio.envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", &secret)]);
        minio.envs(variables.iter().copied());
        let region = variables
            .iter()
            .find(|(name, _)| *name == "MINIO_SITE_REGION")
            .map_or("", |(_, region)| region)
            .to_owned();
        let gate = Gate::new(&user.place.own_address(), address);
        let server = Self { gate, secret, address, region, _process: None, folder };
        let mut process = Running::new(minio);
        process.await_ready("the S3 server", || server.rclone(&["mkdir", "s3:data"]).code == Some(0));
        Self { _process: Some(process), ..server }
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.gate.address)
    }

    fn rclone(&self, arguments: &[&str]) -> Ended {
        let mut rclone = Command::new(tools().join("bin/rclone"));
        rclone
            .args(["--config", "/dev/null", "--transfers", "16", "--low-level-retries", "1", "--copy-links"])
            .args(arguments)
            .env_clear();
        let endpoint = format!("http://{}", self.address);
        let settings = [
            ("TYPE", "s3"),
            ("PROVIDER", "Minio"),
            ("ENDPOINT", &endpoint),
            ("REGION", &self.region),
            ("ACCESS_KEY_ID", KEY_ID),
            ("SECRET_ACCESS_KEY", &self.secret),
            ("DIRECTORY_MARKERS", "true"),
        ];
        rclone.envs(settings.map(|(name, value)| (format!("RCLONE_CONFIG_S3_{name}"), value)));
        Running::new(rclone).wait()
    }

    /// Runs MinIO's own client, which knows the server as `s3`. Returns what that prints.
    #[allow(dead_code, reason = "only the suite on this machine uses it")]
    pub fn administer(&self, arguments: &[&str]) -> String {
        let mut client = Command::new(tools().join("bin/mc"));
        client
            .args(arguments)
            .env_clear()
            .env("HOME", self.folder.path())
            .env("MC_CONFIG_DIR", self.folder.path().join("mc"));
        client.env("MC_HOST_s3", format!("http://{KEY_ID}:{}@{}", self.secret, self.address));
        Running::new(client).wait().exits(0).stdout()
    }

    /// Copies one of the user's folders, with markers for it and its subfolders.
    pub fn upload(&self, user: &User, folder: &str) {
        self.rclone(&["copy", user.path(folder).to_str().unwrap(), &format!("s3:data/{folder}")]).exits(0);
    }

    pub fn download(&self, user: &User, folder: &str) {
        _ = std::fs::remove_dir_all(user.path(folder));
        self.rclone(&["copy", &format!("s3:data/{folder}"), user.path(folder).to_str().unwrap()]).exits(0);
    }

    pub fn delete(&self, key: &str) {
        self.rclone(&["deletefile", &format!("s3:data/{key}")]).exits(0);
    }

    /// Of the whole bucket.
    pub fn keys(&self) -> Vec<String> {
        let listing = self.rclone(&["lsf", "--recursive", "--files-only", "s3:data"]).exits(0).stdout();
        sorted(listing.lines().map(str::to_owned))
    }

    /// Read from the server's disk, since MinIO lists uploads only by their whole key.
    pub fn unfinished_uploads(&self) -> usize {
        let keys = std::fs::read_dir(self.folder.path().join("disk/.minio.sys/multipart")).unwrap();
        keys.flatten().filter_map(|key| std::fs::read_dir(key.path()).ok()).flatten().count()
    }
}
