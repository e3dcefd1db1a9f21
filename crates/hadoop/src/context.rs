//! The security context: a cluster's configuration, and who we are on it.

mod inodes;

use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hdfs_native::ClientBuilder;
use launcher_model::Problem;

use crate::config::{host_of, with_port};
use crate::hdfs::Caller;
use crate::ipc::{Channel, Proof, Service};
use crate::proto::{DelegationReply, DelegationRequest, Token};
use crate::sasl::{Protection, ServicePrincipal, Ticket};
use crate::{Error, HadoopConfig, Hdfs, HdfsUrl, Tokens};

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
    /// The short name, as in `/user/NAME`.
    pub user: String,
    login: Login,
    protection: Vec<Protection>,
    /// How long a server may be silent.
    patience: Duration,
    file_systems: Mutex<HashMap<String, Hdfs>>,
}

enum Login {
    Simple,
    /// On a Kerberos cluster by the tokens that YARN gave it, and otherwise by name.
    Container,
    Kerberos {
        ticket: Ticket,
        on_behalf_of: Option<String>,
    },
}

impl Context {
    /// Blocks while it asks the KDC. As in Flink, a keytab is ignored on a cluster without Kerberos.
    pub fn log_in(config: HadoopConfig, keytab: Option<Keytab>, patience: Duration) -> Result<Self, Problem> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        match config.get(AUTHENTICATION_KEY).unwrap_or("simple").to_lowercase().as_str() {
            "simple" => {
                let user = variable("HADOOP_USER_NAME").or_else(|| whoami::username().ok());
                let user =
                    user.ok_or_else(|| Problem::new("this user has no name").hint("set HADOOP_USER_NAME"))?;
                Self::new(config, user, Login::Simple, patience)
            }
            "kerberos" => {
                let (ticket, on_behalf_of) = (Ticket(keytab), variable("HADOOP_PROXY_USER"));
                let principal = ticket.principal()?;
                let user = on_behalf_of
                    .as_deref()
                    .or(principal.split(['/', '@']).next())
                    .unwrap_or_default()
                    .to_owned();
                Self::new(config, user, Login::Kerberos { ticket, on_behalf_of }, patience)
            }
            other => Err(Problem::new(format!(
                "`{AUTHENTICATION_KEY}` is `{other}`, which the launcher does not speak"
            ))
            .hint("it speaks `simple` and `kerberos`")),
        }
    }

    pub fn in_container(config: HadoopConfig, user: String, patience: Duration) -> Result<Self, Problem> {
        Self::new(config, user, Login::Container, patience)
    }

    fn new(
        mut config: HadoopConfig,
        user: String,
        login: Login,
        patience: Duration,
    ) -> Result<Self, Problem> {
        config.0.entry(AUTHENTICATION_KEY.to_owned()).and_modify(|method| method.make_ascii_lowercase());
        let protection = Protection::allowed_by(&config)?;
        Ok(Self { config, user, login, protection, patience, file_systems: Mutex::default() })
    }

    /// The URL with the authority that it means: a name service, or `host:port`.
    pub fn qualify(&self, url: &HdfsUrl) -> Result<HdfsUrl, Problem> {
        let default = || {
            let written = self.config.get("fs.defaultFS").or(self.config.get("fs.default.name"));
            written.and_then(HdfsUrl::parse).map(|url| url.authority).filter(|it| !it.is_empty()).ok_or_else(|| {
                let found = written.map_or("not set".to_owned(), |url| format!("`{url}`"));
                Problem::new(format!("{url} names no NameNode, and Hadoop's `fs.defaultFS` is {found}"))
                    .hint("write hdfs://HOST:PORT/PATH, or point HADOOP_CONF_DIR at the cluster's configuration")
            })
        };
        let authority = if url.authority.is_empty() { default()? } else { url.authority.clone() };
        let is_service = !self.name_nodes_of_service(&authority).is_empty();
        let authority = if is_service { authority } else { with_port(&authority, NAME_NODE_PORT) };
        Ok(HdfsUrl { authority, path: url.path.clone() })
    }

    /// The file system that a URL is on. It connects on first use.
    pub fn hdfs(&self, url: &HdfsUrl) -> Result<Hdfs, Problem> {
        let authority = self.qualify(url)?.authority;
        let mut known = self.file_systems.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hdfs) = known.get(&authority) {
            return Ok(hdfs.clone());
        }
        let builder = || match &self.login {
            Login::Simple | Login::Container => ClientBuilder::new().with_user(&self.user),
            Login::Kerberos { ticket: Ticket(None), .. } => ClientBuilder::new(),
            Login::Kerberos { ticket: Ticket(Some(keytab)), .. } => ClientBuilder::new()
                .with_kerberos_principal(&keytab.principal)
                .with_kerberos_keytab(keytab.file.to_string_lossy())
                .with_kerberos_cache(Ticket::cache_for(keytab)),
        };
        // A job waits for a lone NameNode that restarts; a person is told at once.
        let is_persistent = matches!(self.login, Login::Container);
        let hdfs =
            Hdfs(Arc::new(Caller::new(builder, &authority, &self.config, self.patience, is_persistent)?));
        Ok(known.entry(authority).or_insert(hdfs).clone())
    }

    /// What containers need to use the file systems of these URLs. The ResourceManager keeps them renewed.
    pub async fn delegate(&self, urls: impl IntoIterator<Item = &HdfsUrl>) -> Result<Tokens, Problem> {
        let mut tokens = Tokens::default();
        if !matches!(self.login, Login::Kerberos { .. }) {
            return Ok(tokens);
        }
        let resource_manager = &self.config.resource_managers("address", 0)?[0];
        let renewer =
            ServicePrincipal::of_resource_manager(&self.config).on_host(host_of(resource_manager))?;
        let mut authorities = urls
            .into_iter()
            .map(|url| Ok(self.qualify(url)?.authority))
            .collect::<Result<Vec<_>, Problem>>()?;
        authorities.sort();
        authorities.dedup();
        for authority in authorities {
            let (addresses, services) = self.name_nodes(&authority);
            let proof = self.proof(ServicePrincipal::of_name_node(&self.config));
            let mut channel = self.channel("the NameNode", NAME_NODE_PROTOCOL, addresses, proof);
            let request = DelegationRequest { renewer: renewer.clone() };
            let reply: DelegationReply = channel.call("getDelegationToken", &request).await?;
            let token = reply
                .token
                .ok_or_else(|| Error::security(format!("{authority} gives no delegation token")))?;
            tokens.0.extend(services.into_iter().map(|service| Token { service, ..token.clone() }));
        }
        Ok(tokens)
    }

    /// Their addresses, and each name under which a client may look for their token.
    fn name_nodes(&self, authority: &str) -> (Vec<String>, Vec<String>) {
        let of_service = self.name_nodes_of_service(authority);
        if !of_service.is_empty() {
            return (of_service, vec![format!("ha-hdfs:{authority}")]);
        }
        // A NodeManager looks under the IP address, and our own client under the name.
        let by_address =
            authority.to_socket_addrs().into_iter().flatten().filter(|address| address.is_ipv4()).take(1);
        let mut services: Vec<_> =
            by_address.map(|address| address.to_string()).chain([authority.to_owned()]).collect();
        services.dedup();
        (vec![authority.to_owned()], services)
    }

    fn name_nodes_of_service(&self, service: &str) -> Vec<String> {
        let address =
            |id| self.config.get(&format!("dfs.namenode.rpc-address.{service}.{id}")).map(str::to_owned);
        self.config.list(&format!("dfs.ha.namenodes.{service}")).into_iter().filter_map(address).collect()
    }

    pub(crate) fn proof(&self, server: ServicePrincipal) -> Proof {
        match &self.login {
            Login::Simple | Login::Container => Proof::Simple { user: self.user.clone() },
            Login::Kerberos { ticket, on_behalf_of } => {
                Proof::Kerberos { ticket: ticket.clone(), server, on_behalf_of: on_behalf_of.clone() }
            }
        }
    }

    pub(crate) fn channel(
        &self,
        title: &'static str,
        protocol: &'static str,
        addresses: Vec<String>,
        proof: Proof,
    ) -> Channel {
        let (protection, patience) = (self.protection.clone(), self.patience);
        Channel::new(Service { title, protocol, addresses, proof, protection, patience })
    }
}
