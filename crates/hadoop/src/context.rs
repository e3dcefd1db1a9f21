//! The security context: a cluster's configuration, and who we are on it.

mod inodes;

use std::collections::{BTreeSet, HashMap};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hdfs_native::ClientBuilder;
use launcher_model::{HdfsUrl, Problem};
use parking_lot::Mutex;

use crate::config::{host_of, with_port};
use crate::hdfs::FailoverClient;
use crate::ipc::{Channel, Credentials, Service};
use crate::proto::{DelegationReply, DelegationRequest, Token};
use crate::sasl::{Protection, ServicePrincipal, TicketSource};
use crate::{Error, HadoopConfig, Hdfs, Tokens};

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
            "kerberos" if launcher_runtime::binary::is_static() => Err(Problem::new(
                "the cluster has Kerberos, and the static launcher cannot load its library",
            )
            .hint("submit with the `launcher` of the wheel, of the release's archive or of `cargo install`")),
            "kerberos" => {
                let ticket = TicketSource::new(keytab);
                let principal = ticket.principal()?;
                let short_name = principal.split(['/', '@']).next().unwrap_or_default();
                let on_behalf_of = variable("HADOOP_PROXY_USER");
                let user = on_behalf_of.as_deref().unwrap_or(short_name).to_owned();
                Self::new(config, user, Login::Kerberos { ticket, on_behalf_of }, timeout)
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
        let protection = Protection::allowed_by(&config)?;
        Ok(Self { config, user, login, protection, timeout, file_systems: Mutex::default() })
    }

    /// Completes the URL's authority, so that it is either a name service or `host:port`.
    pub fn qualify(&self, url: &HdfsUrl) -> Result<HdfsUrl, Problem> {
        let authority =
            if url.authority.is_empty() { self.default_authority(url)? } else { url.authority.clone() };
        let is_service = !self.name_nodes_of_service(&authority).is_empty();
        let authority = if is_service { authority } else { with_port(&authority, NAME_NODE_PORT) };
        Ok(HdfsUrl { authority, path: url.path.clone() })
    }

    /// The authority of the default file system, for a `url` that names none.
    fn default_authority(&self, url: &HdfsUrl) -> Result<String, Problem> {
        let configured = self.config.get("fs.defaultFS").or(self.config.get("fs.default.name"));
        if let Some(default) = configured.and_then(HdfsUrl::parse)
            && !default.authority.is_empty()
        {
            return Ok(default.authority);
        }
        let found = configured.map_or("not set".to_owned(), |value| format!("`{value}`"));
        Err(Problem::new(format!("{url} names no NameNode, and Hadoop's `fs.defaultFS` is {found}"))
            .hint("write hdfs://HOST:PORT/PATH, or point HADOOP_CONF_DIR at the cluster's configuration"))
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
            &authority,
            &self.config,
            self.timeout,
            waits_for_name_node,
        )?;
        let hdfs = Hdfs { failover: Arc::new(client) };
        known.insert(authority, hdfs.clone());
        Ok(hdfs)
    }

    fn client_builder(&self) -> ClientBuilder {
        match &self.login {
            Login::Simple | Login::Container => ClientBuilder::new().with_user(&self.user),
            Login::Kerberos { ticket: TicketSource::UserCache, .. } => ClientBuilder::new(),
            Login::Kerberos { ticket: TicketSource::Keytab(keytab), .. } => ClientBuilder::new()
                .with_kerberos_principal(&keytab.principal)
                .with_kerberos_keytab(keytab.file.to_string_lossy())
                .with_kerberos_cache(TicketSource::cache_for(keytab)),
        }
    }

    /// Gets the delegation tokens that containers need for the file systems of these URLs.
    /// The ResourceManager keeps them renewed.
    pub async fn delegation_tokens(
        &self,
        urls: impl IntoIterator<Item = &HdfsUrl>,
    ) -> Result<Tokens, Problem> {
        let mut tokens = Tokens::default();
        if !matches!(self.login, Login::Kerberos { .. }) {
            return Ok(tokens);
        }
        let resource_manager = &self.config.resource_managers("address", 0)?[0];
        let renewer =
            ServicePrincipal::of_resource_manager(&self.config).on_host(host_of(resource_manager))?;
        let mut authorities = BTreeSet::new();
        for url in urls {
            authorities.insert(self.qualify(url)?.authority);
        }
        for authority in authorities {
            let NameNodes { addresses, token_services } = self.name_nodes(&authority);
            let credentials = self.credentials(ServicePrincipal::of_name_node(&self.config));
            let mut channel = self.channel("the NameNode", NAME_NODE_PROTOCOL, addresses, credentials);
            let request = DelegationRequest { renewer: renewer.clone() };
            let reply: DelegationReply = channel.call("getDelegationToken", &request).await?;
            let token = reply
                .token
                .ok_or_else(|| Error::security(format!("{authority} gives no delegation token")))?;
            tokens.0.extend(token_services.into_iter().map(|service| Token { service, ..token.clone() }));
        }
        Ok(tokens)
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

    pub(crate) fn credentials(&self, server: ServicePrincipal) -> Credentials {
        match &self.login {
            Login::Simple | Login::Container => Credentials::Simple { user: self.user.clone() },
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
