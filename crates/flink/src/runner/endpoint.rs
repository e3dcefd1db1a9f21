//! Chooses the ports of Flink's JobManager on this TaskManager, and forwards calls to its REST endpoint.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use launcher_config::value::{OptionType, Ports};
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
        let rpc_listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        let rest_address = job.config.get("rest.bind-address").map_or("127.0.0.1", String::as_str);
        let rest_port = free_port(job.config.get("rest.bind-port").map_or("0", String::as_str))?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(CALL_TIMEOUT).build();
        Ok(Self {
            rpc_port: rpc_listener.local_addr()?.port(),
            rest_port,
            rest_address: rest_address.to_owned(),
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
        let url = match self.rest_address.parse::<IpAddr>() {
            // This puts an IPv6 address in brackets.
            Ok(ip) => format!("http://{}{}", SocketAddr::new(ip, self.rest_port), request.path),
            Err(_) => format!("http://{}:{}{}", self.rest_address, self.rest_port, request.path),
        };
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

/// Takes the first free one of ports such as `8081-8090`, where 0 stands for any.
fn free_port(allowed: &str) -> io::Result<u16> {
    let Some(Ports(ranges)) = Ports::parse(allowed) else {
        return Err(io::Error::other(format!(
            "`rest.bind-port` is `{allowed}`, but must be {}",
            Ports::EXPECTED
        )));
    };
    for port in ranges.iter().cloned().flatten() {
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)) {
            return Ok(listener.local_addr()?.port());
        }
    }
    // Flink's JobManager names a port that is taken. On its TaskManagers that is no fault, since they do not use it.
    Ok(*ranges[0].start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_port_is_a_free_one_of_those_allowed() {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).unwrap();
        let taken = listener.local_addr().unwrap().port();
        let others = taken + 1..=taken + 50;
        assert!(others.contains(&free_port(&format!("{taken}-{}", others.end())).unwrap()));
        assert_eq!(free_port(&taken.to_string()).unwrap(), taken);
        assert_ne!(free_port("0").unwrap(), 0);
        assert!(free_port("any").unwrap_err().to_string().contains("`rest.bind-port` is `any`"));
    }
}
