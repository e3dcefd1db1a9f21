//! Chooses the ports of Flink's JobManager on this TaskManager, and forwards calls to its REST endpoint.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use launcher_config::value::{OptionType, Ports};
use launcher_platform::TaskManagerHost;
use launcher_rpc::{Credentials, PEER_NAME};
use launcher_runtime::blocking::block_in_place;
use reqwest::{Certificate, ClientBuilder, Identity};
use serde_json::Value;
use walkdir::WalkDir;

use crate::job::{FlinkJob, RestAccess};
use crate::messages::{FlinkReply, FlinkRequest};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Endpoint {
    pub rpc_port: u16,
    pub rest_port: u16,
    pub rest_address: String,
    /// Flink leaves the job's last state in this folder, just before it ends.
    pub archive: PathBuf,
    /// This is the scheme, the host and the port.
    origin: String,
    client: reqwest::Client,
}

/// An HTTP status, a content type and a body.
type Answer = (u32, String, Vec<u8>);

impl Endpoint {
    pub fn new(job: &FlinkJob, host: &TaskManagerHost) -> io::Result<Self> {
        // Flink cannot tell which port it got, and jobs may share a machine. So free ones are found for it.
        let rpc_ports =
            job.rpc_ports.as_deref().and_then(Ports::parse).map(|ports| ports.0).unwrap_or_default();
        // The launcher's own JobManager may have taken the only one of those.
        let rpc_listener =
            any_free(&rpc_ports).map_or_else(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)), Ok)?;
        let rest_port = free_port(job.config.get("rest.bind-port").map_or("0", String::as_str))?;
        let rest_address = match job.config.get("rest.bind-address") {
            Some(address) if job.rest_access != RestAccess::Private => address.clone(),
            _ => Ipv4Addr::LOCALHOST.to_string(),
        };
        let authority = match rest_address.parse::<IpAddr>() {
            // This puts an IPv6 address in brackets.
            Ok(ip) => SocketAddr::new(ip, rest_port).to_string(),
            Err(_) => format!("{rest_address}:{rest_port}"),
        };
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(CALL_TIMEOUT);
        let (origin, client) = match job.rest_access {
            RestAccess::Plain => (format!("http://{authority}"), client),
            // The call goes to our own child, on this machine, and carries no secret.
            RestAccess::UsersTls => {
                (format!("https://{authority}"), client.tls_danger_accept_invalid_certs(true))
            }
            RestAccess::Private => {
                let client =
                    with_credentials(client, host.network.credentials()).map_err(io::Error::other)?;
                (format!("https://{PEER_NAME}:{rest_port}"), client)
            }
        };
        Ok(Self {
            rpc_port: rpc_listener.local_addr()?.port(),
            rest_port,
            rest_address,
            archive: std::path::absolute(host.work_folder.join("flink-archive"))?,
            origin,
            client: client.build().map_err(io::Error::other)?,
        })
    }

    /// If Flink does not answer, it may have exited, so the reply is looked for in its archive.
    pub async fn call(&self, request: &FlinkRequest) -> FlinkReply {
        let (status, content_type, body) = match self.ask_flink(request).await {
            Some(answer) => answer,
            None => match block_in_place(|| self.archived(request)) {
                Some(body) => (200, "application/json".to_owned(), body),
                None => Answer::default(),
            },
        };
        FlinkReply {
            status,
            content_type,
            body,
            rpc_port: self.rpc_port.into(),
            rest_port: self.rest_port.into(),
        }
    }

    async fn ask_flink(&self, request: &FlinkRequest) -> Option<Answer> {
        let url = format!("{}{}", self.origin, request.path);
        let call =
            self.client.request(request.method.parse().ok()?, url).header("content-type", "application/json");
        let mut response = call.body(request.body.clone()).send().await.ok()?;
        let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or("application/octet-stream").to_owned();
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return None;
            }
            body.extend_from_slice(&chunk);
        }
        Some((response.status().as_u16().into(), content_type, body))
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

fn with_credentials(client: ClientBuilder, credentials: &Credentials) -> reqwest::Result<ClientBuilder> {
    let identity = Identity::from_pem(&[credentials.key(), credentials.certificate()].concat())?;
    let client = client.tls_certs_only([Certificate::from_pem(credentials.authority())?]).identity(identity);
    Ok(client.resolve(PEER_NAME, SocketAddr::from((Ipv4Addr::LOCALHOST, 0))))
}

/// Flink binds the port seconds later, so jobs that start together must not all choose the first.
fn any_free(ranges: &[RangeInclusive<u16>]) -> Option<TcpListener> {
    let mut ports: Vec<_> = ranges.iter().cloned().flatten().collect();
    fastrand::shuffle(&mut ports);
    ports.into_iter().find_map(|port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).ok())
}

/// Takes a free one of ports such as `8081-8090`, where 0 stands for any.
fn free_port(allowed: &str) -> io::Result<u16> {
    let Some(Ports(ranges)) = Ports::parse(allowed) else {
        return Err(io::Error::other(format!(
            "`rest.bind-port` is `{allowed}`, but must be {}",
            Ports::EXPECTED
        )));
    };
    if let Some(listener) = any_free(&ranges) {
        return Ok(listener.local_addr()?.port());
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
