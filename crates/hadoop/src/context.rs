//! The security context: a cluster's configuration, and who we are on it.

mod delegation;
mod inodes;

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hdfs_native::ClientBuilder;
use launcher_model::{HdfsUrl, Problem};
use parking_lot::Mutex;

pub use self::delegation::TokenRenewal;
use crate::config::{host_of, with_port};
use crate::hdfs::FailoverClient;
use crate::ipc::{Channel, Credentials, Service};
use crate::sasl::{Protection, ServicePrincipal, TicketSource};
use crate::short_name::short_name;
use crate::tokens::RESOURCE_MANAGER_KIND;
use crate::{HadoopConfig, Hdfs, Tokens, mount_table};

const AUTHENTICATION_KEY: &str = "hadoop.security.authentication";
const NAME_NODE_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const NAME_NODE_PORT: u16 = 8020;

#[derive(Clone, Debug)]
pub struct Keytab {
    pub file: PathBuf,
    pub principal: String,
}

pub struct Context {
    pub config: HadoopConfig,
    /// The user's short name, as in `/user/NAME`.
    pub user: String,
    login: Login,
    protection: Vec<Protection>,
    /// How long a server may be silent.
    timeout: Duration,
    file_systems: Mutex<HashMap<String, Hdfs>>,
}

enum Login {
    Simple,
    /// A container logs in with the tokens that YARN gave it if the cluster has Kerberos, and otherwise by name.
    Container,
    /// A client has no ticket, but the tokens of a workflow tool or of the job that runs it.
    Tokens(Tokens),
    Kerberos {
        ticket: TicketSource,
        on_behalf_of: Option<String>,
    },
}

/// The NameNodes of one file system.
struct NameNodes {
    addresses: Vec<String>,
    /// Each name under which a client may look for their delegation token.
    token_services: Vec<String>,
}

impl Context {
    /// Blocks while it asks the KDC. As in Flink, a keytab is ignored on a cluster without Kerberos.
    pub fn log_in(config: HadoopConfig, keytab: Option<Keytab>, timeout: Duration) -> Result<Self, Problem> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        match config.get(AUTHENTICATION_KEY).unwrap_or("simple").to_lowercase().as_str() {
            "simple" => {
                let user = variable("HADOOP_USER_NAME").or_else(|| whoami::username().ok());
                let user =
                    user.ok_or_else(|| Problem::new("this user has no name").hint("set HADOOP_USER_NAME"))?;
                Self::new(config, user, Login::Simple, timeout)
            }
            "kerberos" => {
                let may_use_tokens = keytab.is_none() && Tokens::file().is_some();
                let (principal, login) = match log_in_with_ticket(keytab, variable("HADOOP_PROXY_USER")) {
                    Err(_) if may_use_tokens => log_in_with_tokens()?,
                    result => result?,
                };
                let user = short_name(&config, &principal);
                Self::new(config, user, login, timeout)
            }
            other => Err(Problem::new(format!(
                "`{AUTHENTICATION_KEY}` is `{other}`, which the launcher does not speak"
            ))
            .hint("it speaks `simple` and `kerberos`")),
        }
    }

    pub fn in_container(config: HadoopConfig, user: String, timeout: Duration) -> Result<Self, Problem> {
        Self::new(config, user, Login::Container, timeout)
    }

    fn new(mut config: HadoopConfig, user: String, login: Login, timeout: Duration) -> Result<Self, Problem> {
        if let Some(method) = config.0.get_mut(AUTHENTICATION_KEY) {
            method.make_ascii_lowercase();
        }
        if config.is_true("dfs.encrypt.data.transfer")
            && config.get("dfs.encrypt.data.transfer.algorithm") == Some("rc4")
        {
            let problem = Problem::new(
                "`dfs.encrypt.data.transfer.algorithm` is `rc4`, which the launcher does not speak",
            );
            return Err(problem.hint("the cluster needs `3des` there, with or without AES for the data"));
        }
        let protection = Protection::allowed_by(&config)?;
        Ok(Self { config, user, login, protection, timeout, file_systems: Mutex::default() })
    }

    /// Returns the URL with no view in it, and with an authority that is either a name service or `host:port`.
    pub fn qualify(&self, url: &HdfsUrl) -> Result<HdfsUrl, Problem> {
        let mut url = self.with_default_file_system(url)?;
        if url.is_view {
            url = self.with_default_file_system(&mount_table::resolve(&self.config, &url)?)?;
        }
        // As in Hadoop, a port after a name service is ignored.
        let host = host_of(&url.authority);
        let is_service = !self.name_nodes_of_service(host).is_empty();
        let authority = if is_service { host.to_owned() } else { with_port(&url.authority, NAME_NODE_PORT) };
        Ok(HdfsUrl { authority, ..url })
    }

    fn with_default_file_system(&self, url: &HdfsUrl) -> Result<HdfsUrl, Problem> {
        if !url.authority.is_empty() {
            return Ok(url.clone());
        }
        match self.config.default_file_system() {
            Some(default) if default.is_view || (!url.is_view && !default.authority.is_empty()) => {
                Ok(HdfsUrl { path: url.path.clone(), ..default })
            }
            _ if url.is_view => Ok(url.clone()),
            _ => {
                let found = self.config.default_file_system_text();
                let found = found.map_or("not set".to_owned(), |value| format!("`{value}`"));
                Err(Problem::new(format!("{url} names no NameNode, and Hadoop's `fs.defaultFS` is {found}"))
                .hint("write hdfs://HOST:PORT/PATH, or point HADOOP_CONF_DIR at the cluster's configuration"))
            }
        }
    }

    /// The file system that a URL is on. It connects on first use.
    pub fn hdfs(&self, url: &HdfsUrl) -> Result<Hdfs, Problem> {
        let authority = self.qualify(url)?.authority;
        let mut known = self.file_systems.lock();
        if let Some(hdfs) = known.get(&authority) {
            return Ok(hdfs.clone());
        }
        // A job waits for a NameNode that restarts, but a user at the command line is told at once.
        let waits_for_name_node = matches!(self.login, Login::Container);
        let client = FailoverClient::new(
            || self.client_builder(),
            &self.name_for_library(&authority),
            &self.config,
            self.timeout,
            waits_for_name_node,
        )?;
        let hdfs = Hdfs { failover: Arc::new(client), lacks_acls: Arc::default() };
        known.insert(authority, hdfs.clone());
        Ok(hdfs)
    }

    /// The library looks for a token under the very name that it connects to, and Java files one under the IP address.
    fn name_for_library(&self, authority: &str) -> String {
        let Login::Tokens(tokens) = &self.login else { return authority.to_owned() };
        match tokens.for_name_node(&self.name_nodes(authority).token_services) {
            Some(token) if !token.service.starts_with("ha-hdfs:") => token.service.clone(),
            _ => authority.to_owned(),
        }
    }

    fn client_builder(&self) -> ClientBuilder {
        match &self.login {
            // The library finds the token file by itself.
            Login::Simple | Login::Container | Login::Tokens(_) => ClientBuilder::new().with_user(&self.user),
            Login::Kerberos { ticket: TicketSource::UserCache, .. } => ClientBuilder::new(),
            Login::Kerberos { ticket: TicketSource::Keytab(keytab), .. } => ClientBuilder::new()
                .with_kerberos_principal(&keytab.principal)
                .with_kerberos_keytab(keytab.file.to_string_lossy())
                .with_kerberos_cache(TicketSource::cache_for(keytab)),
        }
    }

    fn name_nodes(&self, authority: &str) -> NameNodes {
        let addresses = self.name_nodes_of_service(authority);
        if !addresses.is_empty() {
            return NameNodes { addresses, token_services: vec![format!("ha-hdfs:{authority}")] };
        }
        // A NodeManager looks for the token under the IP address, and our own client under the host name.
        let mut token_services = Vec::new();
        if let Ok(mut resolved) = authority.to_socket_addrs()
            && let Some(address) = resolved.find(SocketAddr::is_ipv4)
        {
            token_services.push(address.to_string());
        }
        token_services.push(authority.to_owned());
        token_services.dedup();
        NameNodes { addresses: vec![authority.to_owned()], token_services }
    }

    fn name_nodes_of_service(&self, service: &str) -> Vec<String> {
        let address =
            |id| self.config.get(&format!("dfs.namenode.rpc-address.{service}.{id}")).map(str::to_owned);
        self.config.list(&format!("dfs.ha.namenodes.{service}")).into_iter().filter_map(address).collect()
    }

    pub(crate) fn resource_manager_credentials(&self) -> Result<Credentials, Problem> {
        let Login::Tokens(tokens) = &self.login else {
            return Ok(self.credentials(ServicePrincipal::of_resource_manager(&self.config)));
        };
        let token = tokens.of_kind(RESOURCE_MANAGER_KIND).ok_or_else(|| {
            Problem::new(
                "there is no Kerberos ticket, and the token file has no token for the ResourceManager",
            )
            .hint("run `kinit`, or have the workflow tool add that token")
        })?;
        Ok(Credentials::Token(token.clone()))
    }

    fn credentials(&self, server: ServicePrincipal) -> Credentials {
        match &self.login {
            Login::Simple | Login::Container | Login::Tokens(_) => {
                Credentials::Simple { user: self.user.clone() }
            }
            Login::Kerberos { ticket, on_behalf_of } => {
                Credentials::Kerberos { ticket: ticket.clone(), server, on_behalf_of: on_behalf_of.clone() }
            }
        }
    }

    pub(crate) fn channel(
        &self,
        title: &'static str,
        protocol: &'static str,
        addresses: Vec<String>,
        credentials: Credentials,
    ) -> Channel {
        Channel::new(Service {
            title,
            protocol,
            addresses,
            credentials,
            protection: self.protection.clone(),
            timeout: self.timeout,
        })
    }
}

/// Returns the principal or the name of the user for whom we act, and the login.
fn log_in_with_ticket(
    keytab: Option<Keytab>,
    on_behalf_of: Option<String>,
) -> Result<(String, Login), Problem> {
    if launcher_runtime::binary::is_static() {
        return Err(Problem::new(
            "the cluster has Kerberos, and the static launcher cannot load its library",
        )
        .hint("submit with the `launcher` of the wheel, of the release's archive or of `cargo install`"));
    }
    let ticket = TicketSource::new(keytab);
    let principal = ticket.principal()?;
    Ok((on_behalf_of.clone().unwrap_or(principal), Login::Kerberos { ticket, on_behalf_of }))
}

fn log_in_with_tokens() -> Result<(String, Login), Problem> {
    let mut tokens = Tokens::of_this_process()?;
    // The client may run in another application's master, whose own token must go no further.
    tokens.take_master_token();
    let owner = tokens.owner().ok_or_else(|| {
        Problem::new("there is no Kerberos ticket, and the token file has no token for HDFS")
            .hint("run `kinit`")
    })?;
    Ok((owner, Login::Tokens(tokens)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn qualified(default: &str, url: &str) -> Result<String, Problem> {
        let settings = [
            ("fs.defaultFS", default),
            ("dfs.ha.namenodes.ns", "a"),
            ("dfs.namenode.rpc-address.ns.a", "host:1"),
            ("fs.viewfs.mounttable.c.link./user", "hdfs://ns/homes"),
        ];
        let config = HadoopConfig(settings.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        let context = Context::in_container(config, "alice".to_owned(), Duration::ZERO)?;
        Ok(context.qualify(&HdfsUrl::parse(url).unwrap())?.to_string())
    }

    #[test]
    fn a_url_is_completed_as_hadoop_completes_it() {
        let cases = [
            ("hdfs://nn", "hdfs:///a", "hdfs://nn:8020/a"),
            ("hdfs://nn", "hdfs://ns:8020/a", "hdfs://ns/a"),
            ("gs://bucket", "viewfs://c/user/a", "hdfs://ns/homes/a"),
            ("viewfs://c", "viewfs:///user/a", "hdfs://ns/homes/a"),
            ("viewfs://c", "hdfs:///user/a", "hdfs://ns/homes/a"),
        ];
        for (default, url, expected) in cases {
            assert_eq!(qualified(default, url).unwrap(), expected);
        }
        assert!(qualified("gs://bucket", "hdfs:///a").unwrap_err().message.contains("is `gs://bucket`"));
    }
}
