//! Chooses the ports of Flink's JobManager on this TaskManager, and forwards calls to its REST endpoint.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use launcher_runtime::blocking::block_in_place;
use serde_json::Value;
use walkdir::WalkDir;

use crate::job::FlinkJob;
use crate::messages::{FlinkReply, FlinkRequest};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Endpoint {
    pub rpc_port: u16,
    pub rest_port: u16,
    pub rest_address: String,
    /// Flink leaves the job's last state in this folder, just before it ends.
    pub archive: PathBuf,
    client: reqwest::Client,
}

impl Endpoint {
    pub fn new(job: &FlinkJob, work_folder: &Path) -> io::Result<Self> {
        // Flink cannot tell which port it got, and jobs may share a machine. So free ones are found for it.
        let rpc_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let rest_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let rest_port = match job.config.get("rest.bind-port").and_then(|port| port.parse().ok()) {
            None | Some(0) => rest_listener.local_addr()?.port(),
            Some(port) => port,
        };
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(CALL_TIMEOUT).build();
        Ok(Self {
            rpc_port: rpc_listener.local_addr()?.port(),
            rest_port,
            rest_address: job.config.get("rest.bind-address").map_or("127.0.0.1", String::as_str).to_owned(),
            archive: work_folder.join("flink-archive"),
            client: client.map_err(io::Error::other)?,
        })
    }

    /// If Flink does not answer, it may have exited, so the reply is looked for in its archive.
    pub async fn call(&self, request: &FlinkRequest) -> FlinkReply {
        let (status, body) = match self.ask_flink(request).await {
            Some(reply) => reply,
            None => match block_in_place(|| self.archived(request)) {
                Some(body) => (200, body),
                None => (0, Vec::new()),
            },
        };
        FlinkReply {
            status,
            body: String::from_utf8_lossy(&body).into_owned(),
            rpc_port: self.rpc_port.into(),
            rest_port: self.rest_port.into(),
        }
    }

    async fn ask_flink(&self, request: &FlinkRequest) -> Option<(u32, Vec<u8>)> {
        let url = format!("http://{}:{}{}", self.rest_address, self.rest_port, request.path);
        let call =
            self.client.request(request.method.parse().ok()?, url).header("content-type", "application/json");
        let mut response = call.body(request.body.clone()).send().await.ok()?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return None;
            }
            body.extend_from_slice(&chunk);
        }
        Some((response.status().as_u16().into(), body))
    }

    /// The archive is a file named after the job, with a reply for each path.
    fn archived(&self, request: &FlinkRequest) -> Option<Vec<u8>> {
        if request.method != "GET" {
            return None;
        }
        let path = request.path.split('?').next()?;
        let job = path.strip_prefix("/jobs/")?.split('/').next()?;
        let file =
            WalkDir::new(&self.archive).into_iter().flatten().find(|entry| entry.file_name() == job)?;
        let archive: Value = serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
        let entry = archive["archive"].as_array()?.iter().find(|entry| entry["path"] == path)?;
        entry["json"].as_str().map(Vec::from)
    }
}
